include: common.inc
task: facts_score
output_type: loglikelihood
doc_to_target: " {{answer}}"
metric_list:
  - metric: perplexity
  - metric: acc
