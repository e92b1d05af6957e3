"""Stands in for the person between an export and an import: it accepts every prediction."""

import csv
import json
import sys
from pathlib import Path

path = Path(sys.argv[1])
if path.suffix == ".json":
    tasks = json.loads(Path("tasks.json").read_text(encoding="utf-8"))[:5]
    path.write_text(json.dumps([task | {"annotations": task["predictions"]} for task in tasks]))
else:
    rows = list(csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines()))
    with path.open("w", encoding="utf-8") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(row | {"intent": row["predicted_intent"]} for row in rows)
