"""Is there a teacher in a user's own inputs and targets, and when should the flow stop?

api ─► pairing ─► flow ─► tops ─► seam ─► significance ─► noise ─► estimates
"""
