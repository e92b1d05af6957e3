"""Settings, read once from the environment. Each field is the variable `DEIXIS_<FIELD>`."""

import logging
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Self
from urllib.parse import urlsplit

import msgspec
from msgspec import Meta, Struct

from models import drift_reference
from models.backends.choice import Device
from models.bundle import STARTER
from models.drift_reference import Reference
from models.errors import UserError
from models.schema import TURNS
from models.tally import SEGMENTS, Segment
from stream.core.dialogue import Dialogues
from stream.core.routing import Route, parse_routes
from stream.quality.drift import TOLERANCE

log = logging.getLogger("deixis.monitoring")

_BROKER = re.compile(r"(?:kafka://)?((?:\[[0-9a-fA-F:]+\]|[\w.-]+)(?::(\d{1,5}))?)/?")
_Rate = Annotated[float, Meta(ge=0, le=1)]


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
    sample_rate: _Rate | None = None
    contextual_sample_rate: _Rate | None = None
    non_contextual_sample_rate: _Rate | None = None
    reference: str = ""
    drift_tolerance: Annotated[float, Meta(ge=1, le=100)] = TOLERANCE
    tally_every_s: Annotated[int, Meta(ge=1, le=60)] = 10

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
                    hint = "use a number from 0 to 1, such as 0.01" if field.name.endswith("_rate") else hint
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

    def sample_rates(self) -> dict[Segment, float | None]:
        """None for a segment that has its default."""
        own = zip(SEGMENTS, (self.contextual_sample_rate, self.non_contextual_sample_rate), strict=True)
        return {segment: self.sample_rate if rate is None else rate for segment, rate in own}

    def reference_path(self) -> Path:
        return Path(self.reference) if self.reference else Path(self.model) / drift_reference.FILE

    def load_reference(self, model: str) -> Reference | None:
        """Another model's is passed over, so that a change of model never waits for a new one."""
        in_bundle = Path(self.model) / drift_reference.FILE
        paths = [Path(self.reference)] if self.reference else []
        if in_bundle.exists():
            paths.append(in_bundle)
        for path in paths:
            if (reference := Reference.load(path)).model == model:
                return reference
            log.warning(
                "the drift reference %s is not used: it is for %s, not %s", path, reference.model, model
            )
        return None

    def load_routes(self) -> dict[str, Route]:
        try:
            return parse_routes(Path(self.routes).read_text(encoding="utf-8-sig"))
        except (OSError, ValueError, msgspec.DecodeError) as error:
            raise UserError(f"cannot use the routing table {self.routes}: {error}") from None
