import pytest

from models.errors import UserError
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
    assert settings.brokers() == ["a:9092", "[::1]:9093"]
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
        ("DEIXIS_JOIN_WAIT_MS", "-1"),
        ("DEIXIS_SCREEN_MAX_AGE_S", "soon"),
    ],
)
def test_a_bad_setting_is_named_and_a_password_is_not(variable, value):
    with pytest.raises(UserError, match=variable) as refusal:
        Settings.from_environment({variable: value})
    assert "hunter2" not in str(refusal.value)
