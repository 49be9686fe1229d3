"""How long a request waited before a worker saw it."""

import re
import socket
import struct
import sys
import time
from typing import Any

_LAST_DATA_RECV_MS = struct.Struct("52xI")  # in struct tcp_info
_STAMP = re.compile(r"\s*(?:t=)?([0-9]{10})\.?([0-9]{0,9})\s*")


def in_socket_ms(environ: dict[str, Any]) -> int:
    """Return the time since the request's bytes arrived, or -1 if the server shows no socket."""
    try:
        if (connection := environ.get("gunicorn.socket")) is not None:
            return _idle_ms(connection)
        if "uwsgi.version" in environ:
            fd = sys.modules["uwsgi"].connection_fd()
            with socket.fromfd(fd, socket.AF_INET, socket.SOCK_STREAM) as duplicate:
                return _idle_ms(duplicate)
    except OSError:  # a Unix socket
        pass
    return -1


def since_stamp_ms(header: str) -> int:
    """Read X-Request-Start: Unix time in seconds, or in milli-, micro- or nanoseconds."""
    match = _STAMP.fullmatch(header)
    return int((time.time() - float(f"{match[1]}.{match[2]}")) * 1000) if match else -1


def _idle_ms(connection: socket.socket) -> int:
    info = connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _LAST_DATA_RECV_MS.size)
    return int(_LAST_DATA_RECV_MS.unpack(info)[0])
