"""`shmsentinel token-server`."""

import logging
from pathlib import Path

import click

from shmsentinel import config
from shmsentinel.settings.cluster import endpoint


@click.command("token-server")
@click.argument("file", required=False, type=click.Path(path_type=Path))
@click.option("--listen", metavar="HOST:PORT", help="Instead of the address under [cluster].")
def token_server(file: Path | None, listen: str | None) -> None:
    """Serve the cluster rules of a configuration file to other hosts."""
    import asyncio  # here, so that the other commands start quickly

    from shmsentinel.cluster import standalone

    logging.basicConfig(format="[%(asctime)s] [%(levelname)s] shmsentinel: %(message)s")
    logging.getLogger("shmsentinel").setLevel(logging.INFO)
    where = None if listen is None else endpoint("--listen", listen)
    asyncio.run(standalone.serve(file.absolute() if file else config.find(), where))
