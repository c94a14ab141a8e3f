"""N = ∞ at one time: the edge, the bulk, its support and the outliers."""
