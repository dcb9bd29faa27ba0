dataset_path: json
dataset_kwargs:
  data_files:
    test: benchmarks/lm_eval/facts.jsonl
test_split: test
tag: facts
doc_to_text: "{{start}}"
doc_to_target: "{{answer}}"
