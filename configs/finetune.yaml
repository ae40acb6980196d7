# For a model that `mmnmt import` wrote, on some tens of thousands of pairs:
#   mmnmt fit --config finetune --finetune_from t5.ckpt --data.dir corpus
model:
  network: null # the checkpoint's
  dropout: 0.0
  optimizer:
    class_path: AdamW
    init_args:
      rate: null # 0.001 for the T5 family, and 0.0001 for the others
      weight_decay: 0.01
  schedule:
    class_path: Trapezoid
    init_args:
      warmup: 0.03
      decay: 0.97
  loss_per: token
  label_smoothing: 0.1
  max_gradient_norm: 1.0
  prefer_bfloat16: true
data:
  batch_size: 48
trainer:
  max_epochs: 2
