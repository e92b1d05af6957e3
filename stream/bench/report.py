"""The figures, what a load would need by them, and both as text."""

import math

import msgspec
from msgspec import Struct

from models import tables
from stream.bench.checking import Faults
from stream.bench.runs import Backlog, Live
from stream.bench.traffic import Shape

HEADROOM = 0.7  # The share of its rate that a process is planned to work at, so that it can catch up.
_TIES = 0.002  # The share of answers that half precision may tip on a GPU.


class Sizing(Struct, frozen=True):
    rate: int
    workers: int  # One core and at least one partition each.
    redis_cores: float


class Report(Struct, frozen=True):
    model: str
    device: str
    shape: Shape
    model_microseconds: dict[int, float]  # For an utterance, by the size of its batch.
    replay: Backlog
    backlog: Backlog | None = None
    live: Live | None = None
    sizing: Sizing | None = None

    def is_right(self) -> bool:
        allowed = 0 if self.device == "cpu" else _TIES * self.shape.utterances
        found = [run.faults for run in (self.replay, self.backlog, self.live) if run]
        return not any(each.lost or each.wrong_screen or each.unlike_replay > allowed for each in found)


def sized(rate: int, backlog: Backlog) -> Sizing:
    each = HEADROOM * min(backlog.per_second, backlog.per_cpu_second)
    return Sizing(rate, math.ceil(rate / each), rate * backlog.redis_microseconds / 1e6)


def describe(faults: Faults) -> str:
    found = [f"{n:,} {name.replace('_', ' ')}" for name, n in msgspec.structs.asdict(faults).items() if n]
    return ", ".join(found) or "all right"


def as_text(report: Report) -> str:
    shape, backlog, live = report.shape, report.backlog, report.live
    rows = [
        [f"the model, {size:,} at a time", f"{time:,.0f} microseconds an utterance"]
        for size, time in report.model_microseconds.items()
    ]
    rows.append(
        [
            "joined too, as in replay",
            f"{report.replay.per_second:,.0f} a second; {describe(report.replay.faults)}",
        ]
    )
    if backlog:
        rates = f"{backlog.per_second:,.0f} a second, {backlog.per_cpu_second:,.0f} a CPU-second"
        rows.append(
            [
                "a worker, on a backlog",
                f"{rates}, in {backlog.memory_bytes >> 20} MB; {describe(backlog.faults)}",
            ]
        )
        if backlog.redis_bytes:
            use = f"{backlog.redis_microseconds:.1f} microseconds an utterance"
            rows.append(["Redis", f"{use}, {backlog.redis_bytes:,} bytes a screen"])
    if live:
        waits = f"p50 {live.p50_ms:,.0f} ms, p99 {live.p99_ms:,.0f} ms"
        rows.append([f"a worker, at {live.rate:,} a second", f"{waits}; {describe(live.faults)}"])
    heading = (
        f"{report.model} on {report.device}: {shape.utterances:,} utterances from {shape.devices:,} devices, "
        f"{shape.items} items a screen{', with prompts' if shape.prompts else ''}"
    )
    return f"{heading}\n\n{tables.aligned(rows, left=2)}\n\n{_advice(report.sizing)}"


def _advice(sizing: Sizing | None) -> str:
    if not sizing:
        return "To time a worker and size a deployment, set DEIXIS_BROKER and DEIXIS_REDIS_URL."
    advice = (
        f"{sizing.rate:,} utterances a second need {sizing.workers} worker{'s' * (sizing.workers > 1)}, each "
        f"{HEADROOM:.0%} busy on one core, and at least as many partitions."
    )
    if sizing.redis_cores > HEADROOM:
        shards = math.ceil(sizing.redis_cores / HEADROOM)
        return f"{advice}\nOne Redis cannot keep up: divide the devices among {shards} deployments."
    return f"{advice}\nRedis would be {sizing.redis_cores:.0%} busy." if sizing.redis_cores else advice
