"""Solves the edge law, and writes the table of its moments: python scripts/edge_moments.py"""

import numpy as np

from theory.finite.edge_law import MOMENTS_FILE, solved_moments

HEADER = (
    "The Chebyshev coefficients (rows) of the edge law's first four raw moments (columns).\n"
    "scripts/edge_moments.py writes this file."
)

np.savetxt(MOMENTS_FILE, solved_moments(), "%24.16e", header=HEADER)
