"""Reads users' tables. An ambiguous file is refused, and the error names the option to give.

    spectra, pairs ─► table ─► formats ─► excel, text ─► heading
                        └────► columns, doubts

All but `choice` load pandas, so they are imported only when there is a file to read.
"""
