# The network and recipe of Imamura and Sumita, Usage of Multiple Models in Neural Machine Translation.
# What the paper leaves unsaid is the default of its toolkit, OpenNMT (Lua) 0.9.7.
model:
  network:
    class_path: Lstm
    init_args:
      embedding_size: 500
      hidden_size: 1000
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
