# quick.yaml cut down for the synthetic corpus of the demo experiment: about half a minute of one core.
model:
  network:
    class_path: Lstm
    init_args:
      embedding_size: 128
      hidden_size: 128
      layers: 1
      dropout: 0.2
      embedding_dropout: 0.2
      tie_output: true
  optimizer:
    class_path: Muon
    init_args:
      rate: 0.02
      adamw_rate: 0.01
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
  batch_size: 64
trainer:
  max_epochs: 6
