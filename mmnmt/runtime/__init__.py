"""What makes networks and search fast, from outside: kernels, packing, shortlists, threads."""
