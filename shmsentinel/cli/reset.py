"""`shmsentinel reset`."""

import os

import click

from shmsentinel.cli.segments import open_region
from shmsentinel.master import election
from shmsentinel.master.resetting import Reset
from shmsentinel.master.text import printable
from shmsentinel.rulebook import Draft, publish
from shmsentinel.shm import objects


@click.command()
@click.argument("name", required=False)
@click.option("--key", "-k", help="Give this key its quotas back, under --resource or everywhere.")
@click.option("--resource", "-r", help="Give this resource its quotas back, for every key.")
@click.option("--breaker", "-b", metavar="RESOURCE", help="Close this resource's breakers.")
@click.option("--pushed", is_flag=True, help="Drop all pushed rules.")
def reset(
    name: str | None, key: str | None, resource: str | None, breaker: str | None, pushed: bool
) -> None:
    """Unblock a key or a resource, close a breaker, or drop pushed rules. Statistics stay."""
    if (key is not None or resource is not None) + (breaker is not None) + pushed != 1:
        raise click.UsageError("give --key, --resource or both; or --breaker; or --pushed")
    region = open_region(name, read_only=False)
    election.drop_root(region.segment)  # or the saved rules would come to belong to root
    done: list[str] = []

    def edit(draft: Draft) -> None:
        work = Reset(region, draft)
        if key is not None:
            done.extend(work.key(key, resource))
        elif resource is not None:
            done.extend(work.resource(resource))
        elif breaker is not None:
            done.extend(work.breaker(breaker))
        else:
            done.extend(work.pushed())

    lock_fd = objects.open_memory(region.segment.name)
    try:
        # Workers remember how much a window had left, until they rebuild their chains.
        publish(region, lock_fd, edit, always=key is None and resource is not None)
    finally:
        os.close(lock_fd)
    click.echo("\n".join(map(printable, done)))
