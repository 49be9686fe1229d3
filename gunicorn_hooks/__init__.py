"""gunicorn's hook for shmsentinel. In gunicorn.conf.py: `from gunicorn_hooks import post_fork`."""

import os
import sys
from typing import Any

from shmsentinel import ConfigError, SegmentError
from shmsentinel.api import DEFAULT

__all__ = ["post_fork"]

WORKER_BOOT_ERROR = 3  # the arbiter stops the server when a worker exits with this


def post_fork(server: Any, worker: Any) -> None:
    """Attach the new worker, and hand the segment to the user that it is about to become."""
    owner = (server.cfg.uid, server.cfg.gid) if os.geteuid() == 0 else None
    try:
        DEFAULT.engine.attach(owner, respawned=worker.age > server.num_workers)
    except (ConfigError, SegmentError) as error:
        server.log.error("shmsentinel: %s", error)
        sys.exit(WORKER_BOOT_ERROR)
