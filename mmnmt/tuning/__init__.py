"""Choosing the word penalty and the feature weights on dev. Nothing here imports torch."""
