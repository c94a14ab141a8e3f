"""`mcflow merge`."""

from pathlib import Path

import click

from mcflow.cli.hints import print_next_steps
from theory.results.addresses import store_path


@click.command()
@click.argument("out", type=store_path)
@click.argument("parts", type=store_path, nargs=-1, required=True, metavar="PART...")
def merge(out: Path, parts: tuple[Path, ...]) -> None:
    """Join the stores made with --part. OUT becomes what one run would have made."""
    from mcflow.store.merging import merge_stores

    merge_stores(out, parts)
    print_next_steps(out)
