model:
  network:
    class_path: Lstm
    init_args: {embedding_size: 8, hidden_size: 8}
data:
  batch_size: 1
trainer:
  max_epochs: 20
