"""Real Redis servers with mutual TLS and ACLs: alone, behind a sentinel, and as a cluster."""

import asyncio
from contextlib import closing

import pytest
from redis.crc import key_slot

from models.errors import UserError
from stream.redis.checks import require_redis
from stream.redis.connection import connect
from stream.settings import Settings
from tests.support.deployment import Deployment, deixis, metric
from tests.support.events import interleaved, right_contexts, screen, utterance
from tests.support.secured import PASSWORD, Certificates, SecuredRedis, redis_cluster, with_sentinel
from tests.support.servers import INSTALL, eventually, installed


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    if not installed("redis-server"):
        pytest.skip(f"needs a real Redis: {INSTALL}")
    return Certificates(tmp_path_factory.mktemp("certificates"))


@pytest.fixture(scope="module")
def server(files, tmp_path_factory):
    with SecuredRedis(tmp_path_factory.mktemp("secured"), files) as started:
        yield started


def variables(files, url, **changes):
    own = {"URL": url, "CA_FILE": files.ca, "CERT_FILE": files.cert, "KEY_FILE": files.key}
    own |= {"USERNAME": "deixis", "PASSWORD": PASSWORD} | changes
    return {f"DEIXIS_REDIS_{name}": value for name, value in own.items()}


def check(environment, namespace="test"):
    return asyncio.run(
        require_redis(Settings.from_environment(environment | {"DEIXIS_NAMESPACE": namespace}))
    )


def test_the_manuals_user_is_enough_and_another_namespace_is_refused(files, server):
    assert check(variables(files, f"rediss://{server.address}")) == []
    assert server.run("DBSIZE") == 0
    with pytest.raises(UserError, match=r"it needs ~other\.\*"):
        check(variables(files, f"rediss://{server.address}"), "other")


@pytest.mark.parametrize(
    ("changes", "advice"),
    [
        ({"CA_FILE": ""}, "set DEIXIS_REDIS_CA_FILE"),
        ({"CA_FILE": "missing.pem"}, "DEIXIS_REDIS_CA_FILE: No such file"),
        ({"CERT_FILE": "", "KEY_FILE": ""}, "DEIXIS_REDIS_CERT_FILE"),
        ({"PASSWORD": "hunter2!"}, "another user name or password"),
        ({"USERNAME": "", "PASSWORD": ""}, "another user name or password"),
        ({"URL": "rediss://localhost:{port}"}, "mismatch"),
        ({"URL": "rediss://127.0.0.1:{port}?ssl_cert_reqs=none"}, "always verified"),
        ({"URL": "rediss://127.0.0.1:{port}?colour=blue"}, "unknown option"),
        ({"URL": "redis://127.0.0.1:{port}"}, "begin DEIXIS_REDIS_URL with rediss"),
        ({"URL": "rediss+cluster://127.0.0.1:{port}"}, "not a cluster"),
    ],
)
def test_a_mistake_is_named_and_the_password_is_not(files, server, changes, advice):
    changes = {name: value.format(port=server.port) for name, value in changes.items()}
    with pytest.raises(UserError, match=advice) as refusal:
        check(variables(files, f"rediss://{server.address}", **changes))
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    "url", ["redis://:pw@cache.invalid", "redis://cache.invalid?password=pw", "redis+cluster://:pw@127.0.0.1"]
)
def test_a_password_goes_in_clear_only_when_that_is_asked_for(url):
    """Making a client opens no connection."""
    with pytest.raises(UserError, match="DEIXIS_ALLOW_CLEAR_PASSWORDS"):
        connect(Settings(redis_url=url))
    assert connect(Settings(redis_url=url, allow_clear_passwords=True)) is not None


def joins_rightly_again(deployment, said):
    """Until then answers may be degraded, but never wrong."""

    def asks(attempts=iter(range(10**6))):  # noqa: B008
        attempt = next(attempts)
        again = [u | {"utterance_id": f"{u['utterance_id']}/{id(said)}/{attempt}"} for u in said]
        deployment.send(again)
        found = {name.partition("/")[0]: context for name, context in deployment.contexts(again).items()}
        assert all(
            context in (right_contexts(said)[name], ("degraded", None)) for name, context in found.items()
        )
        return found == right_contexts(said)

    eventually(asks, 60)


def test_a_worker_follows_a_sentinels_failover(kafka, files, tmp_path):
    with (
        with_sentinel(tmp_path, files) as (primary, replica, sentinel),
        closing(Deployment(kafka, "", tmp_path)) as deployment,
    ):
        url = f"rediss+sentinel://127.0.0.1:1,{sentinel.address}/cache"
        with pytest.raises(UserError, match="DEIXIS_REDIS_SENTINEL_PASSWORD"):
            check(variables(files, url))
        with pytest.raises(UserError, match="a replica"):
            check(variables(files, f"rediss://{replica.address}"))
        deployment.environment |= variables(files, url, SENTINEL_PASSWORD="root")
        deployment.create_topics()
        worker = deployment.start("--loglevel", "debug")
        screens, said = interleaved(devices=20, rounds=4)
        deployment.send(screens[:40])
        deployment.send(said[:40])
        assert deployment.contexts(said[:40]) == right_contexts(said[:40])
        primary.stop()
        deployment.send(screens[40:])
        joins_rightly_again(deployment, said)
        assert replica.shows("INFO", "role", "master")
        assert "hunter2" not in worker.log.read_text()


def test_a_shard_that_loses_screens_never_makes_an_answer_wrong(kafka, files, tmp_path):
    with redis_cluster(tmp_path, files) as nodes, closing(Deployment(kafka, "", tmp_path)) as deployment:
        with pytest.raises(UserError, match=r"redis\+cluster"):
            check(variables(files, f"rediss://{nodes[0].address}"))
        deployment.environment |= variables(files, f"rediss+cluster://{nodes[0].address},{nodes[1].address}")
        deployment.create_topics()
        worker = deployment.start("--loglevel", "debug")
        screens, said = interleaved(devices=20, rounds=40)  # More than a worker keeps copies of.
        deployment.send(screens)
        deployment.send(said[-20:])
        assert deployment.contexts(said[-20:]) == right_contexts(said[-20:])
        assert all(node.run("DBSIZE") > 2 for node in nodes[:3])

        with_board = key_slot(b"join.v1") * 3 // 16384
        flushed, failed = (number for number in range(3) if number != with_board)
        nodes[flushed].run("FLUSHALL")
        joins_rightly_again(deployment, said[:20])
        nodes[failed].stop()
        nodes[3 + failed].run("CLUSTER", "FAILOVER", "TAKEOVER")
        joins_rightly_again(deployment, said[400:420])

        deployment.send([screen("s", 0, device="{gone}")])
        assert deployment.ask(utterance("before", 1, device="{gone}"))["context"]["status"] == "joined"
        assert "deleted 1 screens" in deixis("forget", "{gone}", **deployment.environment).stdout
        assert deployment.ask(utterance("after", 2, device="{gone}"))["context"]["status"] == "none"
        assert metric(worker, "deixis_redis_up") == 1
        assert not any(secret in worker.log.read_text() for secret in ("hunter2", "Interstellar"))
