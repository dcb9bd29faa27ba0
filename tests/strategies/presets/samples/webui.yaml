temperature: 0.65
top_k: 35
min_p: 0.03
repetition_penalty: 1.12
repetition_penalty_range: 1500
xtc_probability: 0.4
dry_multiplier: 0.9
dry_sequence_breakers: '"\n", "é"'
temperature_last: false
sampler_priority: |-
  repetition_penalty
  dry
  min_p
  top_k
  xtc
  temperature
