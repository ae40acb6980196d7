# Add after a model's config: mmnmt fit --config quick --config wandb ...
# This sends the settings, the curves and ten dev sentences to wandb. WANDB_MODE=offline keeps them on disk.
trainer:
  logger:
    class_path: lightning.pytorch.loggers.WandbLogger
    init_args:
      project: mmnmt
