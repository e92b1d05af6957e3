"""A worker as a child process, for `deixis bench`, the demo and the tests."""

import os
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

_READY_WITHIN = 60  # Seconds.


def free_port() -> int:
    """It is left in TIME_WAIT, so for a minute a server can bind it but nobody else is given it."""
    with socket.create_server(("127.0.0.1", 0)) as probe, socket.create_connection(probe.getsockname()):
        probe.accept()[0].close()
        return int(probe.getsockname()[1])


def unset_settings() -> list[str]:
    """They may belong to a real deployment. Gives their names."""
    names = sorted(name for name in os.environ if name.startswith("DEIXIS_") and name != "DEIXIS_DEVICE")
    for name in names:
        del os.environ[name]
    return names


class Worker:
    """`faust -A stream.app worker`, as a child process."""

    def __init__(
        self,
        environment: Mapping[str, str],
        log: Path,
        *options: str,
        python: str = sys.executable,
        app: str = "stream.app",
    ) -> None:
        self.port, self.log = free_port(), log
        command = [python, "-m", "faust", "-A", app, "worker", "--web-port", str(self.port), *options]
        with log.open("ab") as output:
            self.process = subprocess.Popen(
                command, env={**os.environ, **environment}, stdout=output, stderr=output, cwd=log.parent
            )

    def get(self, path: str) -> str:
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://127.0.0.1:{self.port}{path}", timeout=5) as response:
            return str(response.read().decode())

    def wait_until_ready(self) -> None:
        deadline = time.monotonic() + _READY_WITHIN
        while self.process.poll() is None and time.monotonic() < deadline:
            with suppress(OSError):
                self.get("/readyz")
                return
            time.sleep(0.05)
        raise RuntimeError(f"the worker did not start:\n{self.log.read_text()}")

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()
