"""Beam search, sampling and forced scoring, on tensors alone: no text, files or processes."""
