"""Random numbers, drawn inside kernels."""
