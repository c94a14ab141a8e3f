"""Solves the spacing ratio's law, and writes its table: python scripts/spacing_law.py"""

import numpy as np

from theory.finite.spacing import LAW_FILE, solved_tail

HEADER = (
    "A spacing ratio, and the chance that the top ratio of a bulk with no outlier exceeds it.\n"
    "scripts/spacing_law.py writes this file."
)

rng = np.random.default_rng(1)
(ratios, large), (_, small) = solved_tail(3000, 1000, rng), solved_tail(3000, 125, rng)
shown = large > 1e-8
# The law nears its limit as N^(-2/3), so what is left at N = 1000 is a third of the last step.
limit = large[shown] * (large[shown] / small[shown]) ** (1 / 3)
np.savetxt(LAW_FILE, np.transpose([ratios[shown], limit])[::5], ("%.2f", "%.4e"), header=HEADER)
