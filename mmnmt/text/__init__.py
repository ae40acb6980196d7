"""Lines, word segmentation, truecasing, subwords and n-best files. Nothing here imports torch."""
