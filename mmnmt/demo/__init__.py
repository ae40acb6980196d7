"""A synthetic, model-written Japanese-English hospital corpus for trying the toolkit out."""
