"""The Dockerfile and the Compose file, as far as they can be checked with no engine."""

import json
import re
import shlex
import subprocess
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import yaml

from deploy.local.kafka import KAFKA_VERSION
from deploy.local.stack import DEIXIS, SAMPLE_RATE, WORKERS
from stream.cli import deixis
from stream.process import free_port
from tests.deploy.tools import output, settings_of
from tests.support.servers import DEPLOY, INSTALL, eventually, installed

DOCKERFILE = (DEPLOY / "Dockerfile").read_text().replace("\\\n", "")


def instructions(name):
    return re.findall(rf"^{name} (.*)", DOCKERFILE, re.MULTILINE)


@pytest.fixture(scope="module")
def services():
    config = output("docker-compose", "--file", DEPLOY / "compose.yaml", "config", "--format", "json")
    return json.loads(config)["services"]


def test_the_image_s_command_becomes_healthy_logs_json_and_stops_on_sigterm(deployment, tmp_path):
    """On a free port of loopback, and from this environment: tests/test_install.py makes a clean one."""
    port = str(free_port())
    (start,), (health,) = instructions("CMD"), instructions("HEALTHCHECK")
    start = json.loads(start.replace("6066", port).replace("0.0.0.0", "127.0.0.1"))
    health = json.loads(health.partition("CMD")[2].replace("6066", port))
    image = dict(pair.split("=") for line in instructions("ENV") for pair in shlex.split(line))
    assert settings_of(image).log_format == "json"
    environment = image | deployment.environment | {"PATH": str(DEIXIS.parent), "HOME": str(tmp_path)}

    def is_healthy():
        return subprocess.run(health, env=environment, capture_output=True).returncode == 0

    assert not is_healthy()
    deployment.create_topics()
    with ExitStack() as stack:
        log = stack.enter_context((tmp_path / "log").open("w"))
        worker = stack.enter_context(
            subprocess.Popen(start, env=environment, stdout=log, stderr=log, cwd=tmp_path)
        )
        stack.callback(worker.kill)
        eventually(lambda: worker.poll() is not None or is_healthy(), 60)
        worker.terminate()
        assert worker.wait(5) == 0
    lines = [json.loads(line) for line in (tmp_path / "log").read_text().splitlines()]
    assert any("starter-" in line["message"] for line in lines)


def test_the_default_target_is_the_cpu_s_and_both_drop_root():
    stages = {stage.split()[2]: stage for stage in DOCKERFILE.split("\nFROM ")[1:]}
    assert list(stages)[-1] == "cpu"
    assert all(stages[target].endswith("USER 10001:10001\n") for target in ("cpu", "gpu"))


def test_compose_publishes_on_loopback_alone_and_mounts_what_exists(services):
    assert {port["host_ip"] for each in services.values() for port in each.get("ports", [])} == {"127.0.0.1"}
    binds = [
        mount for each in services.values() for mount in each.get("volumes", []) if mount["type"] == "bind"
    ]
    assert {(Path(mount["source"]).exists(), mount["read_only"]) for mount in binds} == {(True, True)}


@pytest.mark.parametrize("name", ["topics", "worker", "traffic"])
def test_compose_gives_real_settings_and_commands_that_find_its_servers(services, name):
    service = services[name]
    settings = settings_of(service["environment"])
    (broker,), (redis,) = settings.brokers(), settings.redis_address().servers
    assert f"://{broker}" in services[broker.host]["environment"]["KAFKA_ADVERTISED_LISTENERS"]
    assert services[redis.host]["ports"][0]["target"] == redis.port
    assert Path(service["build"]["context"], service["build"]["dockerfile"]) == DEPLOY / "Dockerfile"
    if service["command"]:
        assert deixis([*service["command"][1:], "--help"], standalone_mode=False) == 0
        assert service["healthcheck"] == {"disable": True}  # The image's is a worker's.


def test_compose_and_make_stack_run_the_same(services):
    assert services["kafka"]["image"] == f"apache/kafka:{KAFKA_VERSION}"
    assert services["worker"]["deploy"]["replicas"] == WORKERS
    assert services["worker"]["environment"]["DEIXIS_SAMPLE_RATE"] == SAMPLE_RATE


def test_compose_s_prometheus_finds_the_workers_and_rules_and_grafana_finds_it(services):
    if not installed("promtool"):
        pytest.skip(f"needs promtool: {INSTALL}")
    prometheus, grafana = services["prometheus"], services["grafana"]
    mounted = {each["target"]: Path(each["source"]) for each in prometheus["volumes"] + grafana["volumes"]}
    config = mounted["/etc/prometheus/prometheus.yml"]
    assert "2 rule files found" in output("promtool", "check", "config", config)
    assert mounted["/etc/prometheus/rules"] == config.with_name("rules")
    (found,) = yaml.safe_load(config.read_text())["scrape_configs"][0]["dns_sd_configs"]
    assert (found["names"], [str(found["port"])]) == (["worker"], instructions("EXPOSE"))

    url = urlsplit(grafana["environment"]["PROMETHEUS_URL"])
    assert (url.hostname, url.port) == ("prometheus", prometheus["ports"][0]["target"])
    providers = yaml.safe_load((mounted["/etc/grafana/provisioning"] / "dashboards/deixis.yml").read_text())
    home = Path(grafana["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"])
    assert providers["providers"][0]["options"]["path"] == str(home.parent)
    assert (mounted[str(home.parent)] / home.name).exists()
