"""Helm and Compose, neither of which needs an engine to read its files."""

import json
import subprocess

import pytest
import yaml

from stream.settings import VARIABLES, Settings
from tests.support.servers import DEPLOY, installed

CHART = DEPLOY / "helm/deixis"
INSTALL = "micromamba create -p DIR -c conda-forge kubernetes-helm docker-compose, and put DIR/bin on PATH"


def run(program, *arguments, stdin=None):
    if not installed(program, install=INSTALL):
        pytest.skip(f"needs {program}: {INSTALL}")
    return subprocess.run([program, *map(str, arguments)], input=stdin, capture_output=True, text=True)


def output(*command, stdin=None):
    result = run(*command, stdin=stdin)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def render(release="nlu", chart=CHART, **values):
    """Each object, by its kind."""
    command = "helm", "template", release, chart, "--namespace", "voice", "--values", "-"
    objects = list(yaml.safe_load_all(output(*command, stdin=json.dumps(values))))
    by_kind = {each["kind"]: each for each in objects}
    assert len(by_kind) == len(objects)
    return by_kind


def settings_of(environment):
    """Every DEIXIS_ variable must be a real one."""
    assert {name for name in environment if name.startswith("DEIXIS_")} <= VARIABLES
    return Settings.from_environment(environment)
