"""The command group. Each command has a module of its own."""

from typing import Any

import click

from shmsentinel.cli.check import check
from shmsentinel.cli.inspect import inspect
from shmsentinel.cli.reset import reset
from shmsentinel.cli.token_server import token_server
from shmsentinel.errors import ConfigError, SegmentError


class Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (ConfigError, SegmentError, TimeoutError) as error:
            raise click.ClickException(str(error)) from None


@click.group(cls=Commands, commands=[check, inspect, reset, token_server])
@click.version_option(package_name="shmsentinel")
def main() -> None:
    """See and manage the limits that a server's workers share."""
