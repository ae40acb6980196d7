"""Arguments and messages. Each command is a module, imported only when it is used.

It holds a LightningCLI named `Command`, or where it needs no Trainer, a function `run(arguments)`.
"""
