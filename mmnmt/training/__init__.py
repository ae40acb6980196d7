"""The LightningModule, its data, optimizers, schedules and callbacks."""
