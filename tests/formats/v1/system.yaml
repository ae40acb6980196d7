# Length ratio on dev: 1.0000. Use with: mmnmt predict --config FILE
format_version: 1
models:
- lstm.ckpt
- transformer.ckpt
weights:
- 1.0
- 1.0
decoder:
  name: bidirectional_rerank
  min_length: 1
  max_length: null
  beam_size: 3
  feature_weights:
    r2l: 1.0
    l2r: 1.0
  generator: r2l
  pool: false
  low_memory: false
word_penalty: 0.0
