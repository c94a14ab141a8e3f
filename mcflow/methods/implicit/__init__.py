"""The leading eigenpairs at any N, with their exact law and no matrix."""
