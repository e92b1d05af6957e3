"""What the chart renders, read as the kubelet, KEDA and Prometheus would read it."""

import json
import os
import re
import subprocess
import tomllib
from pathlib import Path

import pytest
import yaml

from deploy.local.stack import DEIXIS
from stream.kafka.topics import Topics
from tests.deploy.tools import CHART, output, render, run, settings_of
from tests.support.servers import DEPLOY

ROUTES = '[reading]\nintents = ["PlayAction<Book>"]\n\n[all]\nintents = ["*"]\nslot_events = true\n'


def secrets(name, *files):
    return {file: {"name": name, "key": f"its.{file}"} for file in files}


EVERYTHING = {
    "kafka": {
        "brokers": ["a.kafka:9093", "b.kafka:9093"],
        "username": "nlu",
        "secrets": secrets("kafka-user", "password", "cert", "key", "keyPassword")
        | secrets("kafka-ca", "ca"),
    },
    "redis": {
        "url": "rediss+sentinel://a.redis:26379,b.redis:26379/main",
        "username": "worker",
        "sentinelUsername": "watcher",
        "secrets": secrets("redis", "password", "sentinelPassword", "ca", "cert", "key"),
    },
    "settings": {"DEIXIS_NAMESPACE": "eu", "DEIXIS_JOIN_TIMEOUT_MS": 2_000_000, "DEIXIS_SAMPLE_RATE": 0.01},
    "routes": ROUTES,
    "models": {"persistentVolumeClaim": {"claimName": "bundles"}},
    "podLabels": {"team": "voice", "app.kubernetes.io/component": "mine"},
    "tolerations": [{"key": "spot", "operator": "Exists"}],
    **{part: {"enabled": True} for part in ("gpu", "keda", "podMonitor", "prometheusRule", "dashboards")},
}


@pytest.fixture(scope="module")
def plain():
    return render()


@pytest.fixture(scope="module")
def full():
    return render(**EVERYTHING)


def pod_of(workload):
    return workload["spec"]["template"]["spec"]


def container_of(workload):
    (container,) = pod_of(workload)["containers"]
    return container


def environment_of(workload, root):
    """Writes its mounted files under `root`, and points its variables there. A secret holds its name."""
    container = container_of(workload)
    volumes = {volume["name"]: volume for volume in pod_of(workload)["volumes"]}
    annotations = workload["spec"]["template"]["metadata"].get("annotations", {})
    fields = {f"metadata.annotations['{name}']": value for name, value in annotations.items()}
    moved = {}
    for mount in container["volumeMounts"]:
        for source in volumes[mount["name"]].get("projected", {}).get("sources", []):
            ((kind, spec),) = source.items()
            for item in spec["items"]:
                inside = f"{mount['mountPath']}/{item['path']}"
                moved[inside] = path = root / inside[1:]
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(
                    f"{spec['name']} {item['key']}"
                    if kind == "secret"
                    else fields[item["fieldRef"]["fieldPath"]]
                )
    assert all(isinstance(each["value"], str) for each in container["env"])
    return {each["name"]: str(moved.get(each["value"], each["value"])) for each in container["env"]}


@pytest.mark.parametrize("values", [{}, EVERYTHING], ids=["defaults", "everything"])
def test_helm_finds_no_fault(values):
    output("helm", "lint", "--strict", CHART, "--values", "-", stdin=json.dumps(values))


def test_by_default_it_needs_no_operator_and_serves_this_version_on_a_cpu(plain, tmp_path):
    version = tomllib.loads((DEPLOY.parent / "pyproject.toml").read_text())["project"]["version"]
    assert plain.keys() == {"Deployment", "Job", "PodDisruptionBudget"}
    assert plain["Deployment"]["spec"]["replicas"] == 2
    assert container_of(plain["Deployment"])["image"] == f"deixis:{version}", (
        "change appVersion in Chart.yaml"
    )
    assert "nvidia" not in json.dumps(plain)
    settings = settings_of(environment_of(plain["Deployment"], tmp_path))
    assert (settings.device, settings.kafka_tls) == ("cpu", False)


@pytest.mark.parametrize("kind", ["Deployment", "Job"])
def test_values_and_secrets_reach_the_settings(full, kind, tmp_path):
    settings = settings_of(environment_of(full[kind], tmp_path))

    assert list(map(str, settings.brokers())) == ["a.kafka:9093", "b.kafka:9093"]
    assert (settings.kafka_tls, settings.kafka_username) == (True, "nlu")
    assert settings.kafka_password == "kafka-user its.password"
    assert settings.kafka_key_password == "kafka-user its.keyPassword"
    assert Path(settings.kafka_ca_file).read_text() == "kafka-ca its.ca"
    assert Path(settings.kafka_cert_file).read_text() == "kafka-user its.cert"
    assert settings.redis_address().service == "main"
    assert (settings.redis_username, settings.redis_password) == ("worker", "redis its.password")
    assert settings.redis_sentinel_username == "watcher"
    assert settings.redis_sentinel_password == "redis its.sentinelPassword"
    assert Path(settings.redis_key_file).read_text() == "redis its.key"
    assert (settings.join_timeout_ms, settings.sample_rate) == (2_000_000, 0.01)
    assert list(settings.load_routes()) == ["reading", "all", "fallback"]


@pytest.mark.parametrize("kind", ["Deployment", "Job"])
def test_pods_meet_the_restricted_standard_and_can_write_only_to_tmp(full, kind):
    pod, container = pod_of(full[kind]), container_of(full[kind])
    security = pod["securityContext"] | container["securityContext"]
    assert security["runAsNonRoot"] and security["readOnlyRootFilesystem"]
    assert security["allowPrivilegeEscalation"] is False
    assert security["capabilities"] == {"drop": ["ALL"]}
    assert security["seccompProfile"] == {"type": "RuntimeDefault"}
    assert f"USER {security['runAsUser']}:{security['fsGroup']}\n" in (DEPLOY / "Dockerfile").read_text()
    assert pod["enableServiceLinks"] is pod["automountServiceAccountToken"] is False
    assert [each["mountPath"] for each in container["volumeMounts"] if not each.get("readOnly")] == ["/tmp"]


def test_probes_and_scrapes_go_to_the_port_that_the_image_serves(full):
    worker = container_of(full["Deployment"])
    (port,) = worker["ports"]
    assert f'"--web-port", "{port["containerPort"]}"' in (DEPLOY / "Dockerfile").read_text()
    assert not {"command", "args"} & worker.keys()
    for probe, path in ("startup", "/healthz"), ("liveness", "/healthz"), ("readiness", "/readyz"):
        assert worker[f"{probe}Probe"]["httpGet"] == {"path": path, "port": port["name"]}
    (endpoint,) = full["PodMonitor"]["spec"]["podMetricsEndpoints"]
    assert endpoint["port"] == port["name"]
    assert {each["targetLabel"]: each["replacement"] for each in endpoint["relabelings"]} == {
        "deployment": "voice-nlu-deixis"
    }


@pytest.mark.parametrize("kind", ["Deployment", "PodDisruptionBudget", "PodMonitor"])
def test_selectors_take_this_release_s_workers_alone(full, kind):
    def is_selected(workload):
        labels = workload["spec"]["template"]["metadata"]["labels"]
        return full[kind]["spec"]["selector"]["matchLabels"].items() <= labels.items()

    assert is_selected(full["Deployment"])
    assert not is_selected(full["Job"])
    assert not is_selected(render("other")["Deployment"])


def test_the_hook_needs_nothing_that_the_release_makes_after_it(full):
    assert full["Job"]["metadata"]["annotations"]["helm.sh/hook"] == "pre-install,pre-upgrade"
    assert not re.search("nlu-deixis|configMap|bundles", json.dumps(pod_of(full["Job"])))
    assert "Job" not in render(createTopics=False)


def test_the_hook_creates_the_topics_of_the_routes(real_kafka, tmp_path):
    values = {"kafka": {"brokers": [real_kafka.address]}, "settings": {"DEIXIS_NAMESPACE": "hook"}}
    job = render(**values, routes=ROUTES)["Job"]
    environment = environment_of(job, tmp_path) | {"PATH": str(DEIXIS.parent)}
    subprocess.run(container_of(job)["command"], env=os.environ | environment, check=True)
    topics = real_kafka.admin.list_topics(timeout=10).topics
    assert {"hook.asr.utterances", "hook.nlu.intents.reading", "hook.nlu.slots.all"} <= topics.keys()
    assert "hook.nlu.intents.movies" not in topics


def test_a_gpu_worker_asks_for_a_card_and_gives_it_up_before_its_successor_starts(full, tmp_path):
    deployment, worker = full["Deployment"], container_of(full["Deployment"])
    assert worker["image"].endswith("-gpu")
    assert worker["resources"]["limits"]["nvidia.com/gpu"] == worker["resources"]["requests"]["cpu"] == 1
    assert settings_of(environment_of(deployment, tmp_path)).device == "cuda"
    assert [each["key"] for each in pod_of(deployment)["tolerations"]] == ["spot", "nvidia.com/gpu"]
    assert deployment["spec"]["strategy"]["rollingUpdate"] == {"maxSurge": 0, "maxUnavailable": 1}
    assert "nvidia.com/gpu" not in container_of(full["Job"])["resources"]["limits"]


def test_bundles_are_at_models(full):
    (mount,) = [
        each for each in container_of(full["Deployment"])["volumeMounts"] if each["mountPath"] == "/models"
    ]
    assert {"name": mount["name"], **EVERYTHING["models"]} in pod_of(full["Deployment"])["volumes"]


@pytest.mark.parametrize("settings", [{}, {"DEIXIS_NAMESPACE": "eu", "DEIXIS_UTTERANCES_TOPIC": "heard"}])
def test_keda_alone_sets_the_replicas_by_the_lag_of_the_workers_group(settings, tmp_path):
    objects = render(keda={"enabled": True, "lagThreshold": 1_000_000}, settings=settings)
    worker = settings_of(environment_of(objects["Deployment"], tmp_path))
    spec = objects["ScaledObject"]["spec"]
    trigger = spec["triggers"][0]["metadata"]

    assert "replicas" not in objects["Deployment"]["spec"]
    assert spec["scaleTargetRef"] == {"name": objects["Deployment"]["metadata"]["name"]}
    assert trigger["consumerGroup"] == worker.qualified("deixis")
    assert trigger["topic"] == Topics(worker, {}).utterances
    assert trigger["lagThreshold"] == "1000000"
    assert all(isinstance(value, str) for value in trigger.values())


SASL = {"username": "nlu", "secrets": secrets("user", "password")}


@pytest.mark.parametrize(
    ("kafka", "tls", "sasl"),
    [
        ({}, "disable", None),
        ({"tls": True}, "enable", None),
        ({"secrets": secrets("user", "ca", "cert", "key")}, "enable", None),
        (SASL, "enable", "scram_sha512"),
        (SASL | {"saslMechanism": "PLAIN"}, "enable", "plaintext"),
        (SASL | {"saslMechanism": "SCRAM-SHA-256", "tls": False}, "disable", "scram_sha256"),
    ],
)
def test_keda_connects_as_the_workers_do(kafka, tls, sasl, tmp_path):
    objects = render(keda={"enabled": True}, kafka=kafka)
    environment = environment_of(objects["Deployment"], tmp_path)
    (trigger,) = objects["ScaledObject"]["spec"]["triggers"]
    assert (trigger["metadata"]["tls"], trigger["metadata"].get("sasl")) == (tls, sasl)
    assert settings_of(environment).kafka_tls is (tls == "enable")

    if "secrets" not in kafka:
        assert "TriggerAuthentication" not in objects and "authenticationRef" not in trigger
        return
    authentication = objects["TriggerAuthentication"]
    assert trigger["authenticationRef"] == {"name": authentication["metadata"]["name"]}
    assert {each.pop("parameter"): each for each in authentication["spec"]["secretTargetRef"]} == kafka[
        "secrets"
    ]
    from_worker = {
        each["parameter"]: environment[each["name"]] for each in authentication["spec"].get("env", [])
    }
    assert from_worker == ({"username": "nlu"} if sasl else {})


def test_a_packaged_chart_carries_the_repository_s_rules_and_dashboards(tmp_path):
    output("helm", "package", CHART, "--destination", tmp_path)
    objects = render(chart=next(tmp_path.glob("*.tgz")), **EVERYTHING)

    files = sorted((DEPLOY / "prometheus/rules").iterdir())
    groups = [group for path in files for group in yaml.safe_load(path.read_text())["groups"]]
    assert objects["PrometheusRule"]["spec"] == {"groups": groups}
    assert {name: json.loads(text) for name, text in objects["ConfigMap"]["data"].items()} == {
        f"deixis-{path.name}": json.loads(path.read_text())
        for path in (DEPLOY / "grafana/dashboards").iterdir()
    }


def test_the_longest_release_names_stay_apart_and_within_a_label():
    first, second = (render("n" * 52 + end, keda={"enabled": True}) for end in "ab")
    assert first["Deployment"]["metadata"]["name"] != second["Deployment"]["metadata"]["name"]
    assert len(first["Job"]["metadata"]["name"]) <= 63
    assert len(f"keda-hpa-{first['ScaledObject']['metadata']['name']}") <= 63


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"settings": {"DEIXIS_KAFKA_PASSWORD": "hunter2"}}, "DEIXIS_KAFKA_PASSWORD is set by the chart"),
        ({"settings": {"DEIXIS_BROKER": "kafka://other:9092"}}, "DEIXIS_BROKER is set by the chart"),
        ({"redis": {"url": "rediss://:hunter2@redis:6379/0"}}, "no credentials"),
        ({"redis": {"url": "rediss://redis:6379/0?password=hunter2"}}, "no credentials"),
        ({"kafka": {"password": "hunter2"}}, "'password' not allowed"),
        ({"kafka": {"secrets": {"password": "hunter2"}}}, "/kafka/secrets/password"),
        ({"kafka": {"username": "nlu"}}, "kafka.secrets.password"),
        ({"kafka": {"secrets": secrets("user", "cert")}}, "'key' required"),
        ({"kafka": {"brokers": ["kafka://kafka:9092"]}}, "/kafka/brokers"),
        ({"keda": {"minReplicas": 0}}, "/keda/minReplicas"),
        ({"keda": {"minReplicas": 20}}, "keda.maxReplicas"),
        ({"replicaCount": 3}, "replicaCount"),
    ],
)
def test_mistaken_values_are_refused_without_quoting_a_password(values, named):
    result = run("helm", "template", CHART, "--values", "-", stdin=json.dumps(values))
    assert result.returncode == 1
    assert named in result.stderr
    assert "hunter2" not in result.stderr
