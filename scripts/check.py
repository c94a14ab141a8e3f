"""Runs a long statistical check of the docs' rates. With no name, it lists the checks.

The status is 1 if a rate is past the docs' bound by more than chance explains.
"""

import argparse
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from checks import detection, edge, flags, phases, scaling, spacing, studies, windows
from scipy.stats import binom

import mcflow

CHECKS = flags.CHECKS | detection.CHECKS | scaling.CHECKS | phases.CHECKS | edge.CHECKS
CHECKS |= windows.CHECKS | spacing.CHECKS | studies.CHECKS
CHANCE = 1e-3  # that a rate which is just at its bound fails


@dataclass
class Run:
    """What a check is given: its seeds, sizes and workers, a table to print in, and a verdict."""

    quick: bool
    seed: int
    workers: int | None
    folder: Path
    failures: list[str] = field(default_factory=list)
    columns: tuple[str, ...] = ()

    def rng(self, seed):
        return np.random.default_rng(seed + self.seed)

    def simulate(self, model=None, *, seed, **job):
        return mcflow.simulate(model, seed=seed + self.seed, workers=self.workers, **job)

    def size(self, full, quick=1):
        return quick if self.quick else full

    def each(self, settings):
        """Returns the settings as a list, of which a quick run has only the first."""
        return list(settings)[: self.size(None)]

    def row(self, cells):
        """Prints a row of a Markdown table, and a header first if its columns are new."""
        if self.columns != tuple(cells):
            self.columns = tuple(cells)
            print("\n|", " | ".join(cells), "|\n" + "|---" * len(cells) + "|")
        texts = (f"{x:.3g}" if isinstance(x, float) else str(x) for x in cells.values())
        print("|", " | ".join(texts), "|", flush=True)

    def require(self, holds, claim):
        if not holds:
            self.failures.append(claim)

    def at_most(self, bound, share, count, what):
        """Fails the check if this share of `count` trials is too large for a rate of `bound`."""
        chance = binom.sf(round(share * count) - 1, count, bound)
        self.require(chance >= CHANCE, f"{what}: {share:.1%} of {count}, against {bound:.1%}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="a check, or all")
    parser.add_argument("--quick", action="store_true", help="only sees that the checks run")
    parser.add_argument("--seed", type=int, default=0, help="is added to the docs' seeds")
    parser.add_argument("--workers", type=int, help="for the simulations")
    parser.add_argument("--folder", type=Path, default=Path("out/checks"), help="for stores")
    options = parser.parse_args()
    if unknown := set(options.names) - {*CHECKS, "all"}:
        parser.error(f"there is no check {min(unknown)}; choose from {', '.join(CHECKS)}")
    if not options.names:
        print(*(f"{name:18}{check.__doc__}" for name, check in CHECKS.items()), sep="\n")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch) if options.quick else options.folder / f"seed-{options.seed}"
        run = Run(options.quick, options.seed, options.workers, folder)
        for name in CHECKS if "all" in options.names else options.names:
            CHECKS[name](run)
    if run.failures and not run.quick:
        sys.exit("\nPast the bound:\n" + "\n".join(run.failures))


if __name__ == "__main__":
    main()
