"""Whether options hold in any combination, and single precision finds the top every time."""

import logging
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

sys.path.append(str(Path(__file__).parents[2] / "tests"))

import random_studies
from distributed import Client
from helpers import loopback_cluster


def studies(run):
    """3,000 random studies, each against its separate runs, other workers, growth and LAPACK."""
    with loopback_cluster(n_workers=2, threads_per_worker=1) as cluster, Client(cluster) as client:
        _studies(run, client)


def _studies(run, client):
    logging.disable(logging.WARNING)  # some cases diverge, as they may
    names, passed = random_studies.OPTIONS, Counter()
    for number in range(run.size(3000)):
        seed, name = 1 + run.seed + number // len(names), names[number % len(names)]
        processes = ["processes"] if number % 10 == 0 else []  # which take seconds to start
        try:
            with tempfile.TemporaryDirectory() as folder:
                random_studies.check(seed, name, Path(folder), [client, *processes])
            passed[name] += 1
        except Exception as error:
            run.require(False, f"{error!r}. {' '.join(getattr(error, '__notes__', []))}")
    logging.disable(logging.NOTSET)
    run.row({"studies": number + 1, "passed": passed.total(), "options": len(passed)})


def single_precision(run):
    """The top eigenvalue of Lanczos in single precision, against the dense method in 10⁶ draws."""
    job = {"n": 100, "theta": 0, "times": 10, "keep": 1, "seed": 1}
    job["realizations"] = run.size(10**6, 100)
    exact = run.simulate(**job, method="dense").eigenvalues
    found = run.simulate(**job, method="lanczos", precision="single").eigenvalues
    errors = np.abs(found / exact - 1)
    missed = int((errors > 1e-5).sum())
    run.row({"draws": errors.size, "missed": missed, "largest error": errors.max().item()})
    run.require(not missed, f"single precision missed the top in {missed} draws")


CHECKS = {"studies": studies, "single": single_precision}
