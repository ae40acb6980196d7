# The base model of Vaswani and others, Attention Is All You Need (2017), in pre-norm form.
# For a million pairs or more, on a GPU. An update has 25,000 tokens: with N devices, divide
# accumulate_grad_batches by N.
model:
  network:
    class_path: Transformer
    init_args:
      width: 512
      feed_forward: 2048
      heads: 8
      source_layers: 6
      target_layers: 6
      dropout: 0.1
  optimizer:
    class_path: AdamW
    init_args:
      rate: 0.0007
      weight_decay: 0.01
  schedule:
    class_path: Trapezoid
    init_args:
      warmup: 0.04
      decay: 0.8
  loss_per: token
  label_smoothing: 0.1
  max_gradient_norm: 1.0
  prefer_bfloat16: true
data:
  batch_size: 6250
  batch_unit: tokens
checkpoints:
  average_last: 3
trainer:
  max_epochs: 20
  accumulate_grad_batches: 4
