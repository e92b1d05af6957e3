"""`make stack`, run as a user runs it."""

import configparser
import os
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
import yaml

from deploy.local.kafka import kafka_jars
from deploy.local.monitoring import Grafana, grafana_home
from deploy.local.servers import RedisServer
from models.errors import UserError
from stream.process import free_port
from tests.support.deployment import deixis
from tests.support.servers import DEPLOY, INSTALL, eventually, installed, query

pytestmark = pytest.mark.xdist_group("workers")


@contextmanager
def stack(folder, *options, **environment):
    """Gives the process and what it said on starting. It must leave no process and no file."""
    with subprocess.Popen(
        [sys.executable, "-m", "deploy.local", *options],
        env=os.environ | environment | {"TMPDIR": str(folder)},
        cwd=DEPLOY.parent,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            said = ""
            while "Ctrl-C" not in said:
                line = process.stdout.readline()
                assert line, said
                said += line
            yield process, said
            with pytest.raises(ProcessLookupError):
                os.killpg(process.pid, 0)
            assert not list(folder.glob("deixis-*"))
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def test_on_real_servers_both_workers_answer_until_sigterm(tmp_path):
    if not installed("java", "mvn", "redis-server", "prometheus"):
        pytest.skip(f"needs: {INSTALL}")
    with stack(tmp_path) as (process, said):
        assert "stand-in" not in said
        prometheus = re.search(r"Prometheus +(\S+)", said)[1]
        eventually(lambda: len(query(prometheus, "sum by (instance) (deixis_utterances_total) > 0")) == 2)
        eventually(lambda: query(prometheus, "deixis:waiting_utterances"))
        listed = deixis("dead-letters", "list", "--json", **dict(re.findall(r"export (\w+)=(\S+)", said)))
        assert (listed.returncode, listed.stdout) == (0, "")
        process.terminate()
        assert process.wait(15) == 0


def test_with_only_python_it_uses_stand_ins_ignores_a_real_deployment_and_ends_by_itself(tmp_path):
    with stack(tmp_path, "--seconds", "1", PATH=str(tmp_path), DEIXIS_MODEL="production") as (process, said):
        assert said.count("embedded stand-in") == 2
        assert "unset DEIXIS_MODEL" in said
        assert process.wait(15) == 0


def test_a_server_that_cannot_start_says_why_at_once(tmp_path):
    server = RedisServer(tmp_path)
    server.command = [sys.executable, "-c", "raise SystemExit('no such option')"]
    with pytest.raises(UserError, match="did not start:\nno such option"):
        server.start()


def test_servers_that_start_together_are_given_different_ports():
    assert len({free_port() for _ in range(500)}) == 500


@pytest.fixture
def maven(tmp_path, monkeypatch):
    """An empty cache, and a stand-in for Maven. Like Maven, it keeps a jar that is already there."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)

    def writes(script):
        start = "#!/bin/sh\nmkdir -p target/dependency; cd target/dependency\n"
        (tmp_path / "mvn").write_text(f"{start}[ -f kafka.jar ] || {{ {script}; }} > kafka.jar\n")
        (tmp_path / "mvn").chmod(0o755)

    return writes


def test_brokers_that_start_together_on_a_fresh_machine_fetch_kafka_once(maven, tmp_path):
    maven(f"echo fetched >> '{tmp_path}/fetches'; sleep 0.3; echo whole")
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda _: (kafka_jars() / "kafka.jar").read_text(), range(4)))
    assert found == ["whole\n"] * 4
    assert (tmp_path / "fetches").read_text() == "fetched\n"


def test_a_fetch_that_was_cut_short_leaves_no_half_jar(maven):
    maven("echo half; exit 1")
    with pytest.raises(UserError, match="Maven could not fetch Kafka"):
        kafka_jars()
    maven("echo whole")
    assert (kafka_jars() / "kafka.jar").read_text() == "whole\n"


@pytest.mark.parametrize("home", [".", "share/grafana"])
def test_an_installed_grafana_is_given_this_prometheus_and_the_dashboards(home, tmp_path, monkeypatch):
    """Only its files: no Grafana runs here."""
    for path in tmp_path / "bin/grafana", tmp_path / home / "conf/defaults.ini":
        path.parent.mkdir(parents=True)
        path.touch(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    assert grafana_home() == tmp_path / home

    Grafana(tmp_path / "run", grafana_home(), "http://127.0.0.1:1234")
    config = configparser.ConfigParser()
    config.read(tmp_path / "run/grafana.ini")
    assert config["server"]["http_addr"] == "127.0.0.1"
    files = sorted(Path(config["paths"]["provisioning"]).glob("*/*.yml"))
    dashboards, sources = (yaml.safe_load(path.read_text()) for path in files)
    assert dashboards["providers"][0]["options"]["path"] == str(DEPLOY / "grafana/dashboards")
    assert sources["datasources"][0]["url"] == "http://127.0.0.1:1234"
