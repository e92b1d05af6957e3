"""Runs a page's commands as they are written, in a shell, on the test servers."""

import os
import re
import subprocess
import sys
from pathlib import Path

from stream.process import free_port

ROOT = Path(__file__).parents[2]

# Long jobs are cut short, and a worker is stopped once it is ready. test_install runs pip, and no test a
# container engine or a cluster.
_PRELUDE = """
deixis() {
    case $1 in
        train) python -c "from models.training.recipe import Recipe; Recipe.steps = lambda *_: 10
from stream.cli import main; main()" "$@" ;;
        bench) command deixis "$@" --utterances 1000 --devices 100 --seconds 1 ;;
        labels) python "$ROOT/tests/support/labeller.py" "$3"; command deixis "$@" ;;
        *) command deixis "$@" ;;
    esac
}
faust() {
    env faust "$@" --web-port $PORT &
    until (: < /dev/tcp/127.0.0.1/$PORT) 2> /dev/null; do kill -0 $!; sleep 0.2; done
    until python -c "import http.client as h, sys; c = h.HTTPConnection('127.0.0.1', $PORT)
c.request('GET', '/readyz'); sys.exit(c.getresponse().status != 200)"; do kill -0 $!; sleep 0.2; done
    kill $!
    wait $!
}
make() { command make --dry-run --directory "$ROOT" "$@"; }
pip() { :; }
"""
_ELSEWHERE = "docker ", "helm ", "kubectl "


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL
    )


def run_page(page, folder, environment):
    lines = [
        line for block in blocks(page, "sh") for line in block.splitlines() if not line.startswith(_ELSEWHERE)
    ]
    script = re.sub(r"kafka://\w+:9092", environment["DEIXIS_BROKER"], "\n".join(lines))
    script = re.sub(r"redis://\w+:6379/0", environment["DEIXIS_REDIS_URL"], script)
    own = {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "PORT": str(free_port()),
        "ROOT": str(ROOT),
    }
    result = subprocess.run(
        ["bash", "-ec", f"{_PRELUDE}{script}".replace(" && ", "\n")],
        cwd=folder,
        env=os.environ | environment | own,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert result.returncode == 0, result.stdout
    return result.stdout
