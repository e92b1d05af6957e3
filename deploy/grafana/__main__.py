"""`make dashboards`: writes Grafana's JSON from the code beside this."""

import json
from pathlib import Path

from grafana_foundation_sdk.cog.encoder import JSONEncoder

from deploy.grafana import quality, service

FOLDER = Path(__file__).with_name("dashboards")


def files() -> dict[Path, str]:
    boards = {"service-health.json": service.dashboard(), "model-quality.json": quality.dashboard()}
    return {
        FOLDER / name: json.dumps(board.build(), cls=JSONEncoder, indent=1, sort_keys=True) + "\n"
        for name, board in boards.items()
    }


if __name__ == "__main__":
    for path, content in files().items():
        path.write_text(content, encoding="utf-8", newline="\n")
