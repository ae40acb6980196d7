# The shape of Transformer-tiny (Wu and others, Good for Misconceived Reasons, 2021), with a recipe that
# needs far fewer epochs than theirs. For some 30,000 pairs, prepared with --joint_vocab.
model:
  network:
    class_path: Transformer
    init_args:
      width: 128
      feed_forward: 256
      heads: 4
      source_layers: 4
      target_layers: 4
      dropout: 0.2
  optimizer:
    class_path: Muon
    init_args:
      rate: 0.01
      adamw_rate: 0.005
      weight_decay: 0.05
  schedule:
    class_path: Trapezoid
    init_args:
      warmup: 0.03
      decay: 0.6
  loss_per: token
  label_smoothing: 0.1
  max_gradient_norm: 1.0
  prefer_bfloat16: true
data:
  batch_size: 3000
  batch_unit: tokens
checkpoints:
  average_last: 4
trainer:
  max_epochs: 26
