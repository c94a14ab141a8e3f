"""Tests a user's own inputs and targets for a teacher, and finds when to stop gradient flow.

The modules run in this order:
api ─► pairing ─► flow ─► memory ─► tops ─► significance ─► noise ─► estimates or held_out
"""
