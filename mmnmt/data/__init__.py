"""Prepared corpora as memory-mapped ids, and batches by length."""
