"""Arguments and messages. Each command is a module with `run(arguments)`, imported only when it is used."""
