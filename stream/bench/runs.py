"""The timed runs: the model alone, and a worker on a backlog and on live traffic."""

import asyncio
import statistics
import tempfile
import time
from bisect import bisect_right
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from itertools import chain, cycle, islice
from pathlib import Path
from subprocess import Popen

import numpy as np
import psutil
from msgspec import Struct
from msgspec.structs import replace

from models.errors import UserError
from models.model import Model
from stream.bench import checking
from stream.bench.checking import Answer, Faults
from stream.bench.stage import Stage
from stream.bench.traffic import SPEECH_MS, Trace, Tracer
from stream.clock import now_ms
from stream.process import Worker
from stream.settings import Settings

Launch = Callable[[Mapping[str, str], Path], "Popen[bytes]"]  # From an environment and a log file.

BATCHES = (1, 16, 256, 2048)
_WARM_UP = 3000  # Utterances.
_BACKLOG_MS = 10 * 60 * 1000
_LONGEST_TRACE_S = 6 * 3600
_BUSY_AFTER, _LONGEST_REJOIN = 0.05, 10  # Seconds of CPU time, and by the clock.
_PATIENCE = 60.0  # Seconds with no answer.
_LAST_ANSWERS_WITHIN = 10.0


class Backlog(Struct, frozen=True):
    per_second: float
    per_cpu_second: float  # Of the worker and Redis together.
    faults: Faults
    memory_bytes: int = 0  # The most that the process was seen to have.
    redis_microseconds: float = 0.0  # Of CPU time, for each utterance.
    redis_bytes: int = 0  # For each screen.


class Live(Struct, frozen=True):
    rate: int
    p50_ms: float  # From when an utterance was due to be sent until its answer was read.
    p99_ms: float
    faults: Faults


def launch_worker(environment: Mapping[str, str], log: Path) -> Popen[bytes]:
    return Worker(environment, log).process


class Contest:
    """The same traffic, for any number of workers in turn."""

    def __init__(self, tracer: Tracer, model: Model, settings: Settings) -> None:
        # The check expects a screen however old it is.
        settings = replace(settings, screen_max_age_s=max(settings.screen_max_age_s, _LONGEST_TRACE_S))
        self._tracer, self._model, self._settings = tracer, model, settings
        self._backlog = tracer.trace("backlog", tracer.shape.utterances, now_ms() - _BACKLOG_MS, _BACKLOG_MS)
        began, cpu = time.perf_counter(), time.process_time()
        answers = list(checking.replayed(self._backlog, model, settings))
        rates = len(answers) / (time.perf_counter() - began), len(answers) / (time.process_time() - cpu)
        self._expected = checking.gists(answers)
        self.replay = Backlog(*rates, checking.check(self._backlog, answers, self._expected))

    def time_model(self) -> dict[int, float]:
        """Microseconds an utterance from text to result, by the size of the batch."""
        chunks = islice(checking.joined(self._backlog, self._model, self._settings), 3 * len(BATCHES))
        requests = list(chain.from_iterable(chunks))
        endless, times = cycle(requests), {size: list[float]() for size in BATCHES if size <= len(requests)}
        for size in [*times] * 3:
            batches = [list(islice(endless, size)) for _ in range(min(100, BATCHES[-1] // size))]
            began = time.perf_counter()
            for batch in batches:
                self._model.predict(batch)
            times[size].append(1e6 * (time.perf_counter() - began) / (size * len(batches)))
        return {size: statistics.median(rounds) for size, rounds in times.items()}

    async def run(self, launch: Launch, rate: int, seconds: int) -> tuple[Backlog, Live | None]:
        """A rate of 0 leaves out the live run."""
        stage, shape = Stage(self._settings), self._tracer.shape
        times_over = 1 + (min(_WARM_UP, shape.utterances) + rate * seconds) / shape.utterances
        redis_bytes = round(times_over * self._backlog.redis_bytes())
        async with stage.opened(self._tracer.shape.partitions, redis_bytes):
            with tempfile.TemporaryDirectory() as folder:
                self._log = Path(folder) / "worker.log"
                self._process = launch(stage.environment(), self._log)
                try:
                    await self._warm_up(stage)
                    backlog = await self._drain(stage)
                    return backlog, await self._live(stage, rate, seconds) if rate else None
                finally:
                    self._process.kill()
                    self._process.wait()

    async def _warm_up(self, stage: Stage) -> None:
        trace = self._tracer.trace(
            "warm", min(_WARM_UP, self._tracer.shape.utterances), now_ms() - 5000, 3000
        )
        await stage.send(trace.events)
        if await self._until_answered(stage, len(trace.screens)) is None:
            raise UserError(f"the worker gave no answer for {_PATIENCE:.0f} s. {self._last_words()}")

    async def _drain(self, stage: Stage) -> Backlog:
        """The worker is paused while the backlog builds."""
        trace, worker, before = self._backlog, psutil.Process(self._process.pid), await stage.answered()
        worker.suspend()
        await stage.send(trace.events)
        redis_before, cpu = await stage.redis_use(), sum(worker.cpu_times()[:2])
        worker.resume()
        began = await self._until_busy(worker, cpu)
        memory = await self._until_answered(stage, before + len(trace.screens)) or 0
        seconds, cpu = time.perf_counter() - began, sum(worker.cpu_times()[:2]) - cpu
        redis_cpu, redis_bytes = np.subtract(await stage.redis_use(), redis_before).clip(0).tolist()
        answers = await stage.answers(trace.screens, _LAST_ANSWERS_WITHIN)
        return Backlog(
            len(trace.screens) / seconds,
            len(trace.screens) / max(cpu + redis_cpu, 0.01),
            checking.check(trace, _without_times(answers), self._expected),
            memory,
            1e6 * redis_cpu / len(trace.screens),
            round(redis_bytes / len(trace.of("screens"))),
        )

    async def _live(self, stage: Stage, rate: int, seconds: int) -> Live:
        """Events are sent when they are due, whether or not the worker keeps up."""
        lead_ms = 500 + rate * seconds // 10  # To make the trace in.
        trace = self._tracer.trace("live", rate * seconds, now_ms() + lead_ms, 1000 * seconds)
        patience = _LAST_ANSWERS_WITHIN + lead_ms / 1000
        _, answers = await asyncio.gather(_send_on_time(stage, trace), stage.answers(trace.screens, patience))
        waits = [1000 * read_at - answer.timestamp - SPEECH_MS for read_at, answer in answers]
        expected = checking.gists(checking.replayed(trace, self._model, self._settings))
        p50, p99 = np.percentile(waits or [1000 * patience], [50, 99]).tolist()
        sent = [event.sent_at for event in trace.of("utterances")]  # With few devices it takes longer.
        return Live(
            min(rate, round(1000 * len(sent) / max(1, sent[-1] - sent[0]))),
            p50,
            p99,
            checking.check(trace, _without_times(answers), expected),
        )

    async def _until_busy(self, worker: psutil.Process, cpu: float) -> float:
        """Gives when it got to work. After a long pause it first has to join its group again."""
        for _ in range(_LONGEST_REJOIN * 100):
            await asyncio.sleep(0.01)
            if (used := sum(worker.cpu_times()[:2]) - cpu) >= _BUSY_AFTER:
                break
        return time.perf_counter() - used

    async def _until_answered(self, stage: Stage, count: int) -> int | None:
        """Gives the worker's peak memory meanwhile, or None if the answers stopped coming."""
        worker, memory, answered, last = psutil.Process(self._process.pid), 0, 0, time.monotonic()
        while answered < count:
            await asyncio.sleep(0.05)
            if self._process.poll() is not None:
                raise UserError(f"the worker stopped. {self._last_words()}")
            with suppress(psutil.Error):
                memory = max(memory, worker.memory_info().rss)
            if answered < (answered := await stage.answered()):
                last = time.monotonic()
            elif time.monotonic() - last > _PATIENCE:
                return None
        return memory

    def _last_words(self) -> str:
        return "Its log ends:\n" + "\n".join(self._log.read_text(errors="replace").splitlines()[-5:])


async def _send_on_time(stage: Stage, trace: Trace) -> None:
    times, sent = [event.sent_at for event in trace.events], 0
    while sent < len(times):
        await asyncio.sleep((times[sent] - now_ms()) / 1000)
        due = bisect_right(times, now_ms())
        await stage.send(trace.events[sent:due])
        sent = max(sent, due)


def _without_times(answers: Iterable[tuple[float, Answer]]) -> Iterable[Answer]:
    return (answer for _, answer in answers)
