"""`shmsentinel inspect`."""

import contextlib
import sys

import click
import msgspec

from shmsentinel.cli import status as statuses
from shmsentinel.cli.segments import open_region
from shmsentinel.report import Reader


@click.command()
@click.argument("name", required=False)
@click.option("--resource", "-r", help="Also show each bucket of this resource's windows.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.option("--watch", "-w", is_flag=True, help="Show traffic, breakers and the call tree live.")
def inspect(name: str | None, resource: str | None, as_json: bool, watch: bool) -> None:
    """Show the shared windows, rules and workers of a running server. It only reads."""
    if watch and (as_json or resource is not None):
        raise click.UsageError("--watch goes with neither --json nor --resource")
    region = open_region(name, read_only=True)
    # rich is slow to import, and JSON needs none of it.
    if watch:
        if not sys.stdout.isatty():
            raise click.UsageError("--watch needs a terminal. For a script, use --json")
        from shmsentinel.cli import watch as live

        with contextlib.suppress(KeyboardInterrupt):
            live.watch(region.segment.name)
    elif as_json:
        click.echo(
            msgspec.json.format(msgspec.json.encode(statuses.read(Reader(region), resource)))
        )
    else:
        from shmsentinel.cli import tables

        tables.show(statuses.read(Reader(region), resource))
