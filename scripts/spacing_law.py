"""Solves the spacing ratio's law, and writes its table: python scripts/spacing_law.py"""

import numpy as np

from theory.finite.spacing import LAW_FILE, solved_tail

HEADER = (
    "A spacing ratio, and the chance that the top ratio of a bulk with no outlier exceeds it.\n"
    "scripts/spacing_law.py writes this file."
)

table = np.transpose(solved_tail(draws=3000, n=1000, rng=np.random.default_rng(1)))[::5]
np.savetxt(LAW_FILE, table[table[:, 1] > 1e-8], ("%.2f", "%.4e"), header=HEADER)
