"""Every `mcflow` command and every Python example in the README and the docs runs."""

import re
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import load_digits

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
# The store's page opens the README's first result, which is made shorter here.
BEFORE = {"store.md": "run paper.zarr --n 500 --realizations 1 --times 1"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_examples(page, cli):
    np.savetxt("digits.csv", load_digits().data, fmt="%d", delimiter=",")
    cli(BEFORE.get(page.name, "--version"))
    names = {}
    for language, block in re.findall(r"```(\w+)\n(.*?)```", page.read_text(), re.DOTALL):
        if language == "python":
            exec(block, names)
        elif language == "toml":
            Path("study.toml").write_text(block)
            assert cli("run s --config study.toml --dry-run").status == 0
        elif language == "sh":
            for line in re.findall(r"^mcflow ([^#\n]*)", block, re.MULTILINE):
                outcome = cli(line)
                assert outcome.status == 0, f"{line}: {outcome.err}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links(page):
    for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert target.startswith("https:") or linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
