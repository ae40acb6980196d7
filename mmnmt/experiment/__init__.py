"""A whole study: train many models, decode with many systems, and report."""
