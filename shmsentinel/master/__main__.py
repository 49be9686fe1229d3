"""`python -m shmsentinel.master NAME BUILD`, as a worker starts it."""

import logging
import os
import sys

from shmsentinel.master import process


def main() -> None:
    # An inherited listening socket would keep the server's port open after it stops.
    os.closerange(3, os.sysconf("SC_OPEN_MAX"))
    logging.basicConfig(
        format="[%(asctime)s] [%(process)d] [%(levelname)s] shmsentinel: %(message)s"
    )
    logging.getLogger("shmsentinel").setLevel(logging.INFO)
    # Never exit with 3 or 4: older gunicorn arbiters stop the server when any child does.
    process.run(sys.argv[1], int(sys.argv[2]))
    os._exit(0)  # a thread stuck in a user's command must not keep the master's lock


main()
