# Length ratio on dev: 0.9545. Use with: mmnmt predict --config FILE
format_version: 2
models:
- lstm.ckpt
- transformer.ckpt
checksums:
- d2e498b7f51b29dd
- 37f60d21703c7faf
weights:
- 1.0
- 1.0
decoder:
  name: bidirectional_rerank
  min_length: 1
  max_length: null
  beam_size: 3
  feature_weights: {}
  generator: null
  pool: false
  low_memory: false
word_penalty: 1.04
