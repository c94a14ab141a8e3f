"""Is there a teacher in a user's own inputs and targets, and when should the flow stop?

The modules run in this order:
api ─► pairing ─► flow ─► memory ─► tops ─► significance ─► noise ─► estimates or held_out
"""
