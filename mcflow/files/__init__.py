"""Reads users' tables. An ambiguous file is refused, and the error names the option to give.

    spectra, pairs ─► table ─► formats ─► excel, text ─► heading
                        └────► columns, doubts

Arrows point to the modules imported. Most modules load pandas, so only `choice` is imported before
there is a file to read.
"""
