"""Models from Hugging Face. Only this package needs the extra `pretrained`."""
