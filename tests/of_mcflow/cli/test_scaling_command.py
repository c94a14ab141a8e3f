"""What `mcflow scaling` prints and draws of a time grid."""

import json
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mcflow
import theory
from theory import InputError, Model, plots


def test_both_ends_in_every_format_and_picture(cli, pictures):
    times = [0, *np.geomspace(0.4, 1, 5), 10, *np.geomspace(20, 200, 5), np.inf]
    job = {"n": [100, 200, 400], "theta": [0, 4], "times": times, "realizations": 120}
    mcflow.simulate(**job, method="implicit", seed=1, store="s")
    table, fits = theory.scaling_with_fits("s")
    assert table.t_c.sel(theta=0).isnull().all()
    ends = table.sel(theta=4).isel(time=[0, -1])
    assert_allclose(ends.t_c_theory, Model().windows(4)[0])
    assert (abs(ends.t_c - ends.t_c_theory) < 3 * ends.t_c_error).all()
    rows = json.loads(cli("scaling s --theta 4 --json").out)
    assert_allclose([rows[0]["t_c"], rows[-1]["t_c"]], ends.t_c)
    text = cli("scaling s --theta 4").out
    assert [row.split()[0] for row in text.splitlines() if "±" in row][:2] == ["t1", "t2"]
    assert ends.t_c_end.values.tolist() == [1, 2]
    for flags in ("", "--all"):
        latex = cli(f"scaling s --theta 4 --format latex {flags}").out
        assert re.findall(r"(?m)^\$t_(\d)\$ & ", latex) == ["1", "2"]
    upper, lower = pictures["s-fits.png"].axes[-2:]
    for fit, residuals, points in zip(fits[-2:], lower.lines, upper.containers, strict=True):
        line = fit.line
        assert_allclose(points[0].get_ydata().astype(float), line.values - line.estimate)
        assert_allclose(residuals.get_ydata(), (line.values - line.fitted) / line.errors)
    with pytest.raises(InputError, match="no fit"):
        plots.fits_figure([])
