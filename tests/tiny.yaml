# Learns the tests' tiny corpus in a second or two.
model:
  network:
    class_path: Lstm
    init_args: {embedding_size: 32, hidden_size: 32, layers: 1, dropout: 0.05, tie_output: true, initial_range: 0.3}
  optimizer:
    class_path: Muon
    init_args: {rate: 0.06, adamw_rate: 0.05}
  schedule:
    class_path: Trapezoid
  loss_per: token
data:
  batch_size: 16
trainer:
  max_epochs: 6
  accelerator: cpu
  enable_progress_bar: false
