"""BLEU, chrF and length ratio."""
