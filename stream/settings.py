"""Settings, read once from the environment. Each field is the variable `DEIXIS_<FIELD>`."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Self
from urllib.parse import urlsplit

import msgspec
from msgspec import Meta, Struct

from models.backends.choice import Device
from models.bundle import STARTER
from models.errors import UserError
from models.schema import TURNS
from stream.core.dialogue import Dialogues
from stream.core.routing import Route, parse_routes

_BROKER = re.compile(r"(?:kafka://)?((?:\[[0-9a-fA-F:]+\]|[\w.-]+)(?::(\d{1,5}))?)/?")


class Settings(Struct, frozen=True):
    broker: str = "kafka://localhost:9092"
    redis_url: str = "redis://localhost:6379/0"
    namespace: Annotated[str, Meta(pattern=r"\A[A-Za-z0-9_.-]{0,100}\Z")] = ""
    model: str = str(STARTER)
    device: Device = "auto"
    routes: str = str(Path(__file__).with_name("routes.toml"))
    screen_max_age_s: Annotated[int, Meta(ge=1, le=10**8)] = 30 * 60
    dialogue_silence_s: Annotated[int, Meta(ge=1, le=10**8)] = 5 * 60
    dialogue_turns: Annotated[int, Meta(ge=1, le=TURNS)] = TURNS
    join_wait_ms: Annotated[int, Meta(ge=0, le=10_000)] = 0
    join_timeout_ms: Annotated[int, Meta(ge=100, le=10**8)] = 15_000
    late_after_s: Annotated[int, Meta(ge=1, le=10**10)] = 30
    stuck_after_s: Annotated[int, Meta(ge=2, le=10**8)] = 30

    @classmethod
    def from_environment(cls, environment: Mapping[str, str]) -> Self:
        values = {}
        for field in msgspec.structs.fields(cls):
            variable = f"DEIXIS_{field.name.upper()}"
            if value := environment.get(variable, "").strip():
                try:
                    values[field.name] = msgspec.convert(value, field.type, strict=False)
                except msgspec.ValidationError as error:
                    hint = "use auto, cpu or cuda" if field.name == "device" else str(error)
                    hint = hint.replace("Expected `int`, got `str`", "use a whole number, with no unit")
                    raise UserError(f"{variable} cannot be {value!r}: {hint}") from None
        settings = cls(**values)
        settings.brokers()
        settings.redis_address()
        return settings

    # Neither address is ever quoted in a message: it may hold a password.

    def brokers(self) -> list[str]:
        found = [_BROKER.fullmatch(part.strip()) for part in re.split("[;,]", self.broker)]
        servers = [server[1] for server in found if server and int(server[2] or 0) < 1 << 16]
        if len(servers) < len(found):
            raise UserError("DEIXIS_BROKER must be kafka://host:port, or several of them with ; between")
        return servers

    def kafka_client(self) -> dict[str, object]:
        """The options that every aiokafka client shares."""
        # An idle connection is closed before a firewall could drop it unannounced.
        return {"bootstrap_servers": self.brokers(), "client_id": "deixis", "connections_max_idle_ms": 60_000}

    def redis_address(self) -> str:
        """Where Redis is, without credentials."""
        try:
            url = urlsplit(self.redis_url)
            if url.scheme == "unix":
                return url.path
            if url.scheme in ("redis", "rediss") and url.hostname and re.fullmatch(r"/?\d*", url.path):
                return f"{url.hostname}:{url.port or 6379}"
        except ValueError:
            pass
        raise UserError("DEIXIS_REDIS_URL must be redis://host:port/db, or a rediss:// or unix:// URL")

    def qualified(self, name: str) -> str:
        """A topic, consumer group or Redis key, in this deployment's namespace."""
        return f"{self.namespace}.{name}" if self.namespace else name

    def dialogues(self, model_turns: int) -> Dialogues:
        return Dialogues(1000 * self.dialogue_silence_s, min(self.dialogue_turns, model_turns))

    def load_routes(self) -> dict[str, Route]:
        try:
            return parse_routes(Path(self.routes).read_text(encoding="utf-8-sig"))
        except (OSError, ValueError, msgspec.DecodeError) as error:
            raise UserError(f"cannot use the routing table {self.routes}: {error}") from None
