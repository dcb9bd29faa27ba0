include: common.inc
task: facts_write
output_type: generate_until
generation_kwargs:
  until: [".", ",", "\n"]
  max_gen_toks: 12
  do_sample: false
  temperature: 0
filter_list:
  - name: stripped
    filter:
      - function: remove_whitespace
      - function: take_first
metric_list:
  - metric: exact_match
