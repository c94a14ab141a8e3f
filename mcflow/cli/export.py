"""`mcflow export`."""

from pathlib import Path

import click

from mcflow.cli.options import selection_options, store_argument
from mcflow.selection import select
from mcflow.study.from_files import file_path
from theory.results.addresses import Address


@click.command()
@store_argument
@click.argument("file", type=file_path)
@selection_options()
@click.option("--overwrite", is_flag=True, help="Replace FILE if it exists.")
def export(store: Address, file: Path, overwrite: bool, **given: str | None) -> None:
    """Write the results in STORE to FILE: a .csv, .csv.gz or .parquet.

    Each stored value has a row, with the dimensions and the variables as columns.
    """
    from mcflow.export import export as export_dataset

    count = export_dataset(select(store, given).everything, file, overwrite)
    click.echo(f"Wrote {count} rows to {file}", err=True)
