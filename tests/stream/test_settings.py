import pytest

from models.errors import UserError
from stream.bench.stage import Stage
from stream.cli.common import read_settings
from stream.kafka.topics import Topics
from stream.settings import Settings


def test_settings_are_read_from_the_environment():
    settings = Settings.from_environment(
        {
            "DEIXIS_BROKER": "kafka://a:9092;kafka://[::1]:9093",
            "DEIXIS_NAMESPACE": "staging",
            "DEIXIS_JOIN_WAIT_MS": "25",
            "DEIXIS_DEVICE": "",
        }
    )
    assert list(map(str, settings.brokers())) == ["a:9092", "[::1]:9093"]
    assert (settings.qualified("x"), settings.join_wait_ms, settings.device) == ("staging.x", 25, "auto")


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("DEIXIS_BROKER", "http://a:9092"),
        ("DEIXIS_BROKER", "kafka://a:99999"),
        ("DEIXIS_BROKER", "kafka://me:hunter2@a:9092"),
        ("DEIXIS_REDIS_URL", "localhost:6379"),
        ("DEIXIS_REDIS_URL", "redis://:hunter2@a:port"),
        ("DEIXIS_NAMESPACE", "my space"),
        ("DEIXIS_REDIS_URL", "redis://me:12#hunter2@a"),
        ("DEIXIS_REDIS_URL", "redis+sentinel://:hunter2@a"),
        ("DEIXIS_REDIS_URL", "redis://a,b"),
        ("DEIXIS_KAFKA_PASSWORD_FILE", "hunter2"),
        ("DEIXIS_KAFKA_TLS", "maybe"),
        ("DEIXIS_SCREENS_TOPIC", "my screens"),
        ("DEIXIS_RETENTION_DAYS", "nan"),
        ("DEIXIS_JOIN_WAIT_MS", "-1"),
        ("DEIXIS_SCREEN_MAX_AGE_S", "soon"),
    ],
)
def test_a_bad_setting_is_named_and_a_password_is_not(variable, value):
    with pytest.raises(UserError, match=variable) as refusal:
        Settings.from_environment({variable: value})
    assert "hunter2" not in str(refusal.value)


def test_a_password_can_come_from_a_file_as_editors_save_it(tmp_path):
    (path := tmp_path / "password").write_bytes(b"\xef\xbb\xbf hunter2 \r\n")
    settings = Settings.from_environment({"DEIXIS_KAFKA_PASSWORD_FILE": str(path)})
    assert settings.kafka_password == " hunter2 "
    assert "hunter2" not in repr(settings)


@pytest.mark.parametrize(
    ("url", "servers", "first"),
    [
        ("redis://me:a,b%40@cache/2?protocol=2", "cache:6379", "redis://me:a,b%40@cache:6379/2?protocol=2"),
        ("rediss+sentinel://a,[::1]:7/main/3", "a:26379, [::1]:7", "rediss://a:26379/3"),
        ("redis+cluster://a:1,b:2/0", "a:1, b:2", "redis://a:1"),
        ("unix://:pw@/run/redis.sock", "/run/redis.sock", "unix://:pw@/run/redis.sock"),
    ],
)
def test_redis_addresses(url, servers, first):
    address = Settings(redis_url=url).redis_address()
    assert (str(address), address.url) == (servers, first)


def test_two_topics_cannot_share_a_name():
    with pytest.raises(UserError, match=r"both named nlu\.samples"):
        Topics(Settings(labels_topic="nlu.samples"), {})


def test_an_empty_option_leaves_the_setting(monkeypatch):
    monkeypatch.setenv("DEIXIS_MODEL", "mine")
    assert (read_settings(model="").model, read_settings(model="other").model) == ("mine", "other")


def test_the_benchmarks_worker_finds_a_password_file_from_its_own_folder(monkeypatch, tmp_path):
    (path := tmp_path / "password.txt").write_text("hunter2")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DEIXIS_REDIS_PASSWORD_FILE", path.name)
    assert Stage(read_settings()).environment()["DEIXIS_REDIS_PASSWORD_FILE"] == str(path.resolve())
