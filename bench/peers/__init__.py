"""The engines' kernels as contenders. Each is imported on first use, so a missing one fails alone."""
