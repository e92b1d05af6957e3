"""Settings, read once from the environment. Each field is the variable `DEIXIS_<FIELD>`.

`make docs` writes docs/settings.md from the descriptions here.
"""

import difflib
import logging
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Literal, Self

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import FieldInfo, replace

from models import drift_reference
from models.backends.choice import Device
from models.bundle import STARTER, locate
from models.drift_reference import Reference
from models.errors import UserError
from models.schema import TURNS
from models.tally import SEGMENTS, Segment
from stream.addresses import RedisAddress, Server, parse_brokers, parse_redis
from stream.core.dialogue import Dialogues
from stream.core.rollout import Release
from stream.core.routing import Route, parse_routes
from stream.quality.drift import TOLERANCE

log = logging.getLogger("deixis.monitoring")

_Rate = Annotated[float, Meta(ge=0, le=1)]
_Seconds = Annotated[int, Meta(ge=1, le=10**8)]
_Days = Annotated[float, Meta(ge=0.01, le=3660)]
_Topic = Annotated[str, Meta(pattern=r"\A[A-Za-z0-9][A-Za-z0-9_.-]{0,127}\Z")]
_Namespace = Annotated[str, Meta(pattern=r"\A[A-Za-z0-9_.-]{0,100}\Z")]
_Mechanism = Literal["SCRAM-SHA-512", "SCRAM-SHA-256", "PLAIN"]

_HINTS = {
    "DEVICE": "use auto, cpu or cuda",
    "_RATE": "use a number from 0 to 1, such as 0.01",
    "_MECHANISM": "use SCRAM-SHA-512, SCRAM-SHA-256 or PLAIN",
    "_FORMAT": "use text or json",
    **dict.fromkeys(("_TLS", "_PASSWORDS"), "use true or false"),
    **dict.fromkeys(("_TOPIC", "NAMESPACE"), "use up to 100 letters, digits, dots, - and _"),
}


def _is(meaning: str, default: str = "", under: str = "") -> Meta:
    """`default` says it in words, where its value would not. `under` begins a section of the manual."""
    return Meta(description=meaning, extra={"default": default, "under": under})


class Settings(Struct, frozen=True):
    broker: Annotated[str, _is("Several may be joined with `;`", under="Kafka")] = "kafka://localhost:9092"
    kafka_tls: Annotated[
        bool | None, _is("Whether to use TLS", "`true` if a file or a user name below is set")
    ] = None
    kafka_ca_file: Annotated[str, _is("The authorities to trust, in PEM", "The system's")] = ""
    kafka_cert_file: Annotated[str, _is("This client's certificate, for mutual TLS")] = ""
    kafka_key_file: Annotated[str, _is("Its key, unless that file has it")] = ""
    kafka_key_password: Annotated[str, _is("For a key that is encrypted")] = ""
    kafka_username: Annotated[str, _is("For SASL")] = ""
    kafka_password: Annotated[str, _is("For SASL")] = ""
    kafka_sasl_mechanism: Annotated[_Mechanism, _is("Or `SCRAM-SHA-256` or `PLAIN`")] = "SCRAM-SHA-512"

    redis_url: Annotated[
        str, _is("[One server, Sentinel or Cluster](security.md#redis), shared by all workers", under="Redis")
    ] = "redis://localhost:6379/0"
    redis_username: Annotated[str, _is("An ACL user", "The URL's")] = ""
    redis_password: Annotated[str, _is("That user's password", "The URL's")] = ""
    redis_sentinel_username: Annotated[str, _is("The sentinels' own user")] = ""
    redis_sentinel_password: Annotated[str, _is("That user's password")] = ""
    redis_ca_file: Annotated[str, _is("Authorities to trust beside the system's, in PEM")] = ""
    redis_cert_file: Annotated[str, _is("This client's certificate, for mutual TLS")] = ""
    redis_key_file: Annotated[str, _is("Its key, not encrypted, unless that file has it")] = ""
    allow_clear_passwords: Annotated[bool, _is("Lets a password go to Redis or Kafka without TLS")] = False

    namespace: Annotated[
        _Namespace,
        _is("Put, with a dot, before every topic, consumer group and Redis key", under="Topics"),
    ] = ""
    utterances_topic: Annotated[_Topic, _is("What was said")] = "asr.utterances"
    screens_topic: Annotated[_Topic, _is("What devices show")] = "screen.states"
    prompts_topic: Annotated[_Topic, _is("What the assistant said")] = "dialogue.prompts"
    intents_topic: Annotated[_Topic, _is("A dot and the route follow it")] = "nlu.intents"
    slots_topic: Annotated[_Topic, _is("A dot and the route follow it")] = "nlu.slots"
    dead_letters_topic: Annotated[_Topic, _is("Refused records")] = "nlu.dead-letters"
    samples_topic: Annotated[_Topic, _is("Utterances chosen for labelling")] = "nlu.samples"
    labels_topic: Annotated[_Topic, _is("What they meant")] = "nlu.labels"
    tallies_topic: Annotated[_Topic, _is("Workers' counts")] = "nlu.tallies"
    rollouts_topic: Annotated[_Topic, _is("Which models serve")] = "nlu.rollouts"
    forgotten_topic: Annotated[_Topic, _is("Hashes of the devices that were forgotten")] = "nlu.forgotten"
    partitions: Annotated[int, Meta(ge=1, le=10_000), _is("Of each topic that is created")] = 4
    replicas: Annotated[
        Annotated[int, Meta(ge=1, le=100)] | None,
        _is("Of each topic that is created", "One a broker, up to 3"),
    ] = None
    retention_days: Annotated[_Days, _is("[How long](privacy.md#what-is-kept) traffic is kept")] = 7
    sample_retention_days: Annotated[_Days, _is("The same for samples, labels and tallies")] = 30

    model: Annotated[
        str, _is("A bundle's folder. [A rollout](rollout.md) overrides it", "The starter model", "Answering")
    ] = str(STARTER)
    device: Annotated[Device, _is("`cpu`, `cuda`, or `auto` for a GPU where one works")] = "auto"
    routes: Annotated[
        str, _is("[The routing table](operating.md#routes)", "[`stream/routes.toml`](../stream/routes.toml)")
    ] = str(Path(__file__).with_name("routes.toml"))
    screen_max_age_s: Annotated[_Seconds, _is("An older screen is `stale`")] = 30 * 60
    dialogue_silence_s: Annotated[_Seconds, _is("A longer silence ends a dialogue")] = 5 * 60
    dialogue_turns: Annotated[
        int, Meta(ge=1, le=TURNS), _is("How many of a dialogue's last turns count, in `predict` too")
    ] = TURNS
    join_wait_ms: Annotated[
        int,
        Meta(ge=0, le=10_000),
        _is(
            "How long after its utterance a screen or prompt may reach Kafka and still count. "
            "Every answer is this much later"
        ),
    ] = 0
    join_timeout_ms: Annotated[
        int,
        Meta(ge=100, le=10**8),
        _is(
            "How long to wait for screens or prompts that are in Kafka but that no worker is storing. "
            "The default outlasts the 6 s that Kafka takes to replace a dead worker"
        ),
    ] = 15_000
    late_after_s: Annotated[
        int, Meta(ge=1, le=10**10), _is('An answer given this long after its utterance has `"late": true`')
    ] = 30

    stuck_after_s: Annotated[
        int,
        Meta(ge=2, le=10**8),
        _is(
            "With work to do and no progress for this long, `/healthz` fails. "
            "After four times as long the worker exits",
            under="Monitoring",
        ),
    ] = 30
    log_format: Annotated[Literal["text", "json"], _is("Or `json`, for one object a line")] = "text"
    sample_rate: Annotated[
        _Rate | None,
        _is(
            "The share of each segment that is sampled, for traffic like the reference",
            "[About 0.5% in all](monitoring.md#sampling)",
        ),
    ] = None
    contextual_sample_rate: Annotated[_Rate | None, _is("One segment's", "`DEIXIS_SAMPLE_RATE`")] = None
    non_contextual_sample_rate: Annotated[_Rate | None, _is("The other's", "`DEIXIS_SAMPLE_RATE`")] = None
    reference: Annotated[
        str, _is("[What drift is measured against](monitoring.md#the-reference)", "The bundle's")
    ] = ""
    drift_tolerance: Annotated[
        float, Meta(ge=1, le=100), _is("The factor by which a trait's odds may differ from the reference's")
    ] = TOLERANCE
    tally_every_s: Annotated[int, Meta(ge=1, le=60), _is("How often a worker sends its counts")] = 10

    @classmethod
    def from_environment(cls, environment: Mapping[str, str]) -> Self:
        values = {field.name: _read(field, environment) for field in msgspec.structs.fields(cls)}
        settings = cls(**values)  # type: ignore[arg-type]
        settings.brokers()
        settings.redis_address()
        return settings

    def __repr__(self) -> str:
        return "Settings(...)"  # Some are secret.

    def brokers(self) -> list[Server]:
        return parse_brokers(self.broker)

    def redis_address(self) -> RedisAddress:
        return parse_redis(self.redis_url)

    def qualified(self, name: str) -> str:
        """A topic, consumer group or Redis key, in this deployment's namespace."""
        return f"{self.namespace}.{name}" if self.namespace else name

    @property
    def group(self) -> str:
        """The workers' consumer group."""
        return self.qualified("deixis")

    def dialogues(self, model_turns: int) -> Dialogues:
        return Dialogues(1000 * self.dialogue_silence_s, min(self.dialogue_turns, model_turns))

    def sample_rates(self) -> dict[Segment, float | None]:
        """None for a segment that has its default."""
        own = zip(SEGMENTS, (self.contextual_sample_rate, self.non_contextual_sample_rate), strict=True)
        return {segment: self.sample_rate if rate is None else rate for segment, rate in own}

    def serving(self, release: Release | None) -> Self:
        """With that release in place of DEIXIS_MODEL."""
        return replace(self, model=str(locate(Path(release.folder), release.name))) if release else self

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


def variable_of(field: str) -> str:
    return f"DEIXIS_{field.upper()}"


_OF_FIELDS = [variable_of(field) for field in Settings.__struct_fields__]
VARIABLES = {*_OF_FIELDS, *(f"{variable}_FILE" for variable in _OF_FIELDS if variable.endswith("_PASSWORD"))}


def misspelt(environment: Mapping[str, str]) -> Iterator[str]:
    for name in sorted(environment.keys() - VARIABLES):
        if name.startswith("DEIXIS_") and not name.startswith("DEIXIS_FAUST_"):
            near = difflib.get_close_matches(name, VARIABLES, 1, 0.8)
            yield f"{name} is not a setting" + (f": did you mean {near[0]}?" if near else "")


def _read(field: FieldInfo, environment: Mapping[str, str]) -> object:
    variable = variable_of(field.name)
    if variable.endswith("_PASSWORD"):
        return _read_password(variable, environment)
    if not (value := environment.get(variable, "").strip()):
        return field.default
    try:
        return msgspec.convert(value, field.type, strict=False)
    except msgspec.ValidationError as error:
        why = str(error).replace("Expected `int`, got `str`", "use a whole number, with no unit")
        hint = next((hint for ending, hint in _HINTS.items() if variable.endswith(ending)), why)
        raise UserError(f"{variable} cannot be {value!r}: {hint}") from None


def _read_password(variable: str, environment: Mapping[str, str]) -> str:
    """A line's end is no part of it: editors and `echo` add one."""
    password, path = environment.get(variable, ""), environment.get(f"{variable}_FILE", "").strip()
    if password and path:
        raise UserError(f"set {variable} or {variable}_FILE, not both")
    try:
        password = Path(path).read_text(encoding="utf-8-sig") if path else password.encode().decode()
    except OSError as error:  # Its path is left out, in case the password was put there.
        raise UserError(f"cannot read {variable}_FILE: {error.strerror}") from None
    except ValueError:
        raise UserError(f"{variable} is not UTF-8 text") from None
    return password.rstrip("\r\n")
