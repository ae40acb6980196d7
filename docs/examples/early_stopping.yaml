# Add after a model's config: mmnmt fit --config small --config early_stopping.yaml ...
trainer:
  max_epochs: 100
  callbacks:
    - class_path: EarlyStopping
      init_args:
        monitor: val_loss # or val_bleu, with mode: max
        patience: 3 # validations without a better score
