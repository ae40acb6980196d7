# Add after a model's config: mmnmt fit --config paper --config multi_gpu --data.batch_size 16 ...
# data.batch_size is what each device takes. To keep a recipe's updates, divide it by the number of devices.
trainer:
  accelerator: gpu
  devices: -1 # all of them
  strategy: ddp
