"""Users' tables. What could be read in two ways is refused, with the option that settles it.

    spectra, pairs ─► table ─► formats ─► excel, text ─► heading
                        └────► columns, doubts

All but `choice` load pandas, so they are imported only when there is a file to read.
"""
