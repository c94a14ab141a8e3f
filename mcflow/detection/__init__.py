"""Is there a teacher in a user's own inputs and targets, and when should the flow stop?

api ─► pairing ─► flow ─► memory ─► tops ─► significance ─► noise ─► estimates or held_out
"""
