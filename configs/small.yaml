# paper.yaml at width 256.
model:
  network:
    class_path: Lstm
    init_args:
      embedding_size: 256
      hidden_size: 256
      layers: 2
      dropout: 0.3
      initial_range: 0.1
  optimizer:
    class_path: Sgd
    init_args:
      rate: 1.0
  schedule:
    class_path: Halving
    init_args:
      full_epochs: 10
  loss_per: sentence
  max_gradient_norm: 5.0
data:
  batch_size: 64
length_ratio:
  target: 0.98
  unit: subwords
trainer:
  max_epochs: 16
