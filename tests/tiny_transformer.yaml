# Goes after tiny.yaml.
model:
  network:
    class_path: Transformer
    init_args: {width: 32, feed_forward: 48, heads: 2, source_layers: 1, target_layers: 1, dropout: 0.05}
  optimizer:
    class_path: Muon
    init_args: {rate: 0.03, adamw_rate: 0.02}
data:
  batch_size: 150
  batch_unit: tokens
checkpoints:
  average_last: 2
trainer:
  max_epochs: 8
