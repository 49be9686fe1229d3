"""`shmsentinel inspect`."""

import click
import msgspec

from shmsentinel.cli import status as statuses
from shmsentinel.cli.segments import open_region


@click.command()
@click.argument("name", required=False)
@click.option("--resource", "-r", help="Also show each bucket of this resource's windows.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def inspect(name: str | None, resource: str | None, as_json: bool) -> None:
    """Show the shared windows, rules and workers of a running server. It only reads."""
    status = statuses.read(open_region(name, read_only=True), resource)
    if as_json:
        click.echo(msgspec.json.format(msgspec.json.encode(status)))
        return
    from shmsentinel.cli import tables  # rich is slow to import, and JSON needs none of it

    tables.show(status)
