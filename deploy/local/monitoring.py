"""Prometheus and Grafana on loopback, with the rules and dashboards in deploy/."""

import json
import shutil
from collections.abc import Iterable
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

from deploy.local.servers import DEPLOY, Server
from stream.process import Worker


class Prometheus(Server):
    """Scrapes the workers that it is told of."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.url = f"http://127.0.0.1:{self.port}"
        workers = {"files": ["workers.json"], "refresh_interval": "1s"}
        config = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [f"{DEPLOY}/prometheus/rules/*"],
            "scrape_configs": [{"job_name": "deixis", "file_sd_configs": [workers]}],
        }
        (folder / "prometheus.yml").write_text(json.dumps(config))
        self.command = ["prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=data"]
        self.command.append(f"--web.listen-address=127.0.0.1:{self.port}")

    def is_up(self) -> bool:
        """It listens a moment before it takes queries."""
        try:
            with closing(HTTPConnection("127.0.0.1", self.port, timeout=5)) as connection:
                connection.request("GET", "/-/ready")
                return connection.getresponse().status == 200
        except OSError:
            return False

    def scrape(self, workers: Iterable[Worker]) -> None:
        targets = [f"127.0.0.1:{worker.port}" for worker in workers]
        (self.folder / "workers.json").write_text(json.dumps([{"targets": targets}]))


def grafana_home() -> Path | None:
    """Where an installed Grafana keeps its defaults: as unpacked, as Homebrew has it, or as a .deb."""
    if not (program := shutil.which("grafana")):
        return None
    prefix = Path(program).resolve().parents[1]
    homes = prefix, prefix / "share/grafana"
    return next((home for home in homes if (home / "conf/defaults.ini").exists()), None)


class Grafana(Server):
    def __init__(self, folder: Path, home: Path, prometheus_url: str) -> None:
        super().__init__(folder)
        self.url = f"http://127.0.0.1:{self.port}"
        for path in shutil.copytree(DEPLOY / "grafana/provisioning", folder / "provisioning").glob("*/*.yml"):
            text = path.read_text().replace("$PROMETHEUS_URL", prometheus_url)
            path.write_text(text.replace("/etc/grafana/dashboards", str(DEPLOY / "grafana/dashboards")))
        paths = "".join(f"{name} = {folder / name}\n" for name in ("data", "logs", "plugins", "provisioning"))
        config = folder / "grafana.ini"
        config.write_text(
            f"[server]\nhttp_addr = 127.0.0.1\nhttp_port = {self.port}\n[paths]\n{paths}"
            "[auth.anonymous]\nenabled = true\n[analytics]\nreporting_enabled = false\n"
        )
        self.command = ["grafana", "server", f"--homepath={home}", f"--config={config}"]
