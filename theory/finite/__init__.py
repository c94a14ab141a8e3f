"""The edge law, and predictions at size N."""
