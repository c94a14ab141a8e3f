"""The windows of time in which an outlier exists."""
