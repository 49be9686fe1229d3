"""`make demo`: the shop under real gunicorn, sent more than its limits allow."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from pathlib import Path

SHOP = Path(__file__).parent / "shop"
BIN = Path(sys.executable).parent
NAME = f"demo-{os.getpid()}"


def status(port, method, path, key="demo"):
    connection = HTTPConnection("127.0.0.1", port, timeout=30)
    connection.request(method, path, headers={"X-API-Key": key})
    with connection.getresponse() as response:
        response.read()
        return response.status


def send(port, limit, method, path, times, threads=8):
    began = time.monotonic()
    with ThreadPoolExecutor(threads) as pool:
        statuses = Counter(pool.map(lambda _: status(port, method, path), range(times)))
    admitted = times - statuses[429] - statuses[503]
    took = time.monotonic() - began
    print(f"{method + ' ' + path:28} {limit:26} admitted {admitted:4} of {times:4} in {took:.1f} s")


def main():
    with (
        tempfile.TemporaryDirectory() as folder,
        socket.create_server(("127.0.0.1", 0)) as listener,
    ):
        config = Path(folder, "shmsentinel.toml")
        config.write_text((SHOP / config.name).read_text().replace('"shop"', f'"{NAME}"'))
        port, fd = listener.getsockname()[1], listener.fileno()
        with Path(folder, "log").open("w") as log:
            server = subprocess.Popen(
                [BIN / "gunicorn", "-w", "4", "-b", f"fd://{fd}", "app:app"],
                cwd=SHOP,
                env=os.environ | {"SHMSENTINEL_CONFIG": str(config)},
                pass_fds=[fd],
                stderr=log,
            )
        listener.close()
        try:
            print("Four gunicorn workers share each limit:\n")
            send(port, "1000/hour for each key", "GET", "/api/orders", 1200)
            send(port, "5 failures/minute by IP", "POST", "/login", 40)
            send(port, "100/second", "GET", "/search", 400)
            send(port, "2 at a time", "GET", "/reports/7/export", 8)
            send(port, "breaker, after 5 failures", "POST", "/checkout?card=timeout", 40, 1)
            print(f"\n$ shmsentinel inspect {NAME}", flush=True)
            subprocess.run([BIN / "shmsentinel", "inspect", NAME], check=True)
        except OSError:
            sys.exit(Path(folder, "log").read_text())
        finally:
            server.terminate()
            server.wait()
    for _ in range(100):
        if not any(Path("/dev/shm").glob(f"*{NAME}.*")):
            return print("\nThe server has stopped, and its segment is gone.")
        time.sleep(0.1)
    sys.exit("the segment was left behind")


main()
