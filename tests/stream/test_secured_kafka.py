"""A real broker with TLS, mutual TLS, SASL and ACLs."""

import asyncio
from contextlib import closing
from pathlib import Path

import pytest
from msgspec.structs import replace

from models.errors import UserError
from stream.kafka.admin import describe
from stream.settings import Settings
from tests.support.deployment import Deployment, deixis, metric
from tests.support.events import screen, utterance
from tests.support.manual import ROOT, run_page
from tests.support.secured import PASSWORD, Certificates, allow, secured_kafka
from tests.support.servers import INSTALL, eventually, installed

TRUST, CERTIFICATE = {"CA_FILE": "{files.ca}"}, {"CERT_FILE": "{files.cert}", "KEY_FILE": "{files.key}"}
LOGIN = {"USERNAME": "deixis", "PASSWORD": PASSWORD}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return Certificates(tmp_path_factory.mktemp("certificates"))


@pytest.fixture(scope="module")
def broker(tmp_path_factory, files):
    if not installed("java", "mvn"):
        pytest.skip(f"needs a real Kafka: {INSTALL}")
    with secured_kafka(tmp_path_factory.mktemp("secured"), files) as kafka:
        yield kafka


def environment(broker, files, listener, security, host="127.0.0.1"):
    own = {f"DEIXIS_KAFKA_{name}": value.format(files=files) for name, value in security.items()}
    return own | {"DEIXIS_BROKER": f"kafka://{host}:{broker.brokers[0].ports[listener]}"}


def reach(variables, **more):
    return asyncio.run(describe(replace(Settings.from_environment(variables), **more), [])).brokers


@pytest.mark.parametrize(
    ("listener", "security"),
    [
        ("TLS", TRUST),
        ("MUTUAL", TRUST | CERTIFICATE),
        ("MUTUAL", TRUST | CERTIFICATE | {"KEY_FILE": "{files.locked_key}", "KEY_PASSWORD": PASSWORD}),
        *[
            ("SASL", TRUST | LOGIN | {"SASL_MECHANISM": m})
            for m in ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")
        ],
    ],
)
def test_each_way_of_connecting(broker, files, listener, security):
    (found,) = reach(environment(broker, files, listener, security))
    assert found.port == broker.brokers[0].ports[listener]


def test_a_password_goes_in_clear_only_when_that_is_asked_for(broker, files):
    login = LOGIN | {"SASL_MECHANISM": "PLAIN"}
    with pytest.raises(UserError, match="no TLS"):
        reach(environment(broker, files, "CLEAR", login))
    without_tls = environment(broker, files, "CLEAR", login | {"TLS": "false"})
    with pytest.raises(UserError, match="DEIXIS_ALLOW_CLEAR_PASSWORDS"):
        reach(without_tls)
    assert reach(without_tls, allow_clear_passwords=True)
    with pytest.raises(UserError, match="does not offer SCRAM-SHA-512"):
        reach(without_tls, allow_clear_passwords=True, kafka_sasl_mechanism="SCRAM-SHA-512")


@pytest.mark.parametrize(
    ("listener", "security", "advice"),
    [
        ("TLS", {}, "set DEIXIS_KAFKA_TLS=true"),
        ("TLS", {"TLS": "true"}, "set DEIXIS_KAFKA_CA_FILE"),
        ("TLS", {"CA_FILE": "{files.other_ca}"}, "set DEIXIS_KAFKA_CA_FILE"),
        ("TLS", {"CA_FILE": "{files.key}"}, "no certificate in PEM"),
        ("TLS", {"CA_FILE": "missing.pem"}, "DEIXIS_KAFKA_CA_FILE: No such file"),
        ("TLS", TRUST | LOGIN, "takes no password"),
        ("MUTUAL", TRUST, "DEIXIS_KAFKA_CERT_FILE"),
        ("MUTUAL", TRUST | CERTIFICATE | {"KEY_FILE": "{files.locked_key}"}, "another password"),
        ("SASL", TRUST, "DEIXIS_KAFKA_USERNAME"),
        ("SASL", TRUST | {"USERNAME": "deixis"}, "set both"),
        ("SASL", TRUST | LOGIN | {"PASSWORD": "hunter2!"}, "refuses the user name or password"),
    ],
)
def test_a_mistake_is_named_and_the_password_is_not(broker, files, listener, security, advice):
    with pytest.raises(UserError, match=advice) as refusal:
        reach(environment(broker, files, listener, security))
    assert "hunter2" not in str(refusal.value)


def test_the_certificate_must_have_the_brokers_name(broker, files):
    with pytest.raises(UserError, match="mismatch"):
        reach(environment(broker, files, "TLS", TRUST, host="localhost"))


@pytest.mark.parametrize(("listener", "security"), [("SASL", LOGIN), ("MUTUAL", CERTIFICATE)])
def test_a_worker_needs_the_permissions_in_the_manual_and_no_more(
    broker, files, redis_url, tmp_path, listener, security
):
    with closing(Deployment(broker, redis_url, tmp_path)) as deployment:
        deployment.create_topics()
        deployment.environment |= environment(broker, files, listener, TRUST | security)
        deployment.environment |= {"DEIXIS_SAMPLE_RATE": "1", "DEIXIS_TALLY_EVERY_S": "1"}
        topics = deployment.topics
        allow(
            broker, "TOPIC", [*topics.inputs, *topics.monitoring, topics.rollouts, topics.forgotten], "READ"
        )
        written = *topics.intents.values(), topics.dead_letters, topics.samples, topics.tallies
        allow(broker, "TOPIC", written, "WRITE")
        if listener == "SASL":
            refused, doctor = deployment.launch(), deixis("doctor", **deployment.environment)
            assert (doctor.returncode, refused.process.wait(60)) == (1, 1)
            for said in (doctor.stdout, refused.log.read_text().splitlines()[-1]):
                assert "does not let this user read the consumer group" in said
        allow(broker, "GROUP", [deployment.settings.qualified("deixis")], "READ")

        worker = deployment.start("--loglevel", "debug")
        deployment.send([screen("s", 0)])
        assert deployment.ask(utterance("u", 1))["referent"]["name"] == "Interstellar"
        eventually(lambda: 'kind="samples",model="all",segment="all"} 1.0' in worker.get("/metrics"))
        assert metric(worker, "deixis_monitoring_shed_total") == 0
        assert "hunter2" not in worker.log.read_text() + worker.get("/metrics")


def test_the_manuals_commands(broker, files, redis_url, tmp_path):
    (tmp_path / "ca.pem").write_bytes(Path(files.ca).read_bytes())
    (tmp_path / "password.txt").write_text(f"{PASSWORD}\n")
    with closing(Deployment(broker, redis_url, tmp_path)) as deployment:
        deployment.create_topics()
        allow(broker, "TOPIC", deployment.topics.every, "READ", "DESCRIBE_CONFIGS")
        allow(broker, "GROUP", [deployment.settings.qualified("deixis")], "READ")
        secured = deployment.environment | environment(broker, files, "SASL", {})
        assert "by SASL_SSL" in run_page(ROOT / "docs" / "security.md", tmp_path, secured)
