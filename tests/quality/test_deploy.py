import re
import subprocess

import pytest
import yaml

from deploy.grafana.__main__ import FOLDER, files
from stream import metrics
from tests.support.servers import DEPLOY, INSTALL, installed

RULES, TESTS = (sorted((DEPLOY / "prometheus" / folder).iterdir()) for folder in ("rules", "tests"))


def rules():
    groups = [group for path in RULES for group in yaml.safe_load(path.read_text())["groups"]]
    assert not any("interval" in group for group in groups)
    return [rule for group in groups for rule in group["rules"]]


@pytest.mark.parametrize(
    "arguments", [["check", "config", DEPLOY / "prometheus/prometheus.yml"], ["test", "rules", *TESTS]]
)
def test_promtool_passes(arguments):
    if not installed("promtool"):
        pytest.skip(f"needs promtool: {INSTALL}")
    result = subprocess.run(["promtool", *arguments], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_each_alert_has_a_runbook_entry_and_is_tested_firing_and_quiet():
    alerts = {rule["alert"]: rule["annotations"]["runbook"] for rule in rules() if "alert" in rule}
    entries = re.findall(r"^### (\w+)$", (DEPLOY.parent / "docs/runbook.md").read_text(), re.MULTILINE)
    assert alerts == {name: f"docs/runbook.md#{name.lower()}" for name in entries}
    stories = [story for path in TESTS for story in yaml.safe_load(path.read_text())["tests"]]
    cases = {
        (c["alertname"], "exp_alerts" in c) for story in stories for c in story.get("alert_rule_test", ())
    }
    assert cases == {(name, fires) for name in alerts for fires in (True, False)}


def test_rules_use_only_declared_metrics():
    used = {name for rule in rules() for name in re.findall(r"(deixis_\w+?)(?:_bucket)?\b", rule["expr"])}
    assert len(used) > 10
    assert used <= {metric.name for metric in (*metrics.OF_EVERY_WORKER, *metrics.OF_THE_MONITOR)}


def test_the_dashboards_are_what_their_code_makes():
    assert {path: path.read_text(encoding="utf-8") for path in FOLDER.iterdir()} == files(), (
        "run `make dashboards`"
    )
