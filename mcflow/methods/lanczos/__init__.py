"""The leading eigenpairs of the matrices that the dense method sees."""
