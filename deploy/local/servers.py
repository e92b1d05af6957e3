"""A server as a child process with a folder of its own, and Redis as one."""

import socket
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Self

from models.errors import UserError
from stream.process import free_port

INSTALL = "apt-get install default-jre-headless maven redis-server prometheus"
DEPLOY = Path(__file__).parents[1]


def wait_for[Result](check: Callable[[], Result], seconds: float) -> Result:
    """The first true value that `check` gives, or its last when the time is up."""
    deadline = time.monotonic() + seconds
    while not (result := check()) and time.monotonic() < deadline:
        time.sleep(0.05)
    return result


def last_lines(log: Path) -> str:
    return "\n".join(log.read_text(errors="replace").splitlines()[-20:])


class Server:
    """Its command, folder and port may be changed until it starts. It can start again after a stop."""

    command: list[str]

    def __init__(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        self.folder, self.port = folder, free_port()

    @property
    def log(self) -> Path:
        return self.folder / "server.log"

    def launch(self) -> None:
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(self.command, stdout=log, stderr=log, cwd=self.folder)

    def start(self) -> None:
        self.launch()
        try:
            self.wait_until_up()
        except BaseException:  # Ctrl-C included.
            self.stop()
            raise

    def wait_until_up(self) -> None:
        wait_for(lambda: self.is_up() or self.process.poll() is not None, 90)
        if not self.is_up():
            raise UserError(f"{self.command[0]} did not start:\n{last_lines(self.log)}")

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def is_up(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


class RedisServer(Server):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.command = ["redis-server", "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]
        self.command += ["--repl-diskless-sync-delay", "0"]
