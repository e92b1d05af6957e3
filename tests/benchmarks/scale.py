"""`make bench-scale`: ten times the usual in one way at a time, and the commands on a million lines.

It prints the figures, and asserts only that the answers were right.
"""

import json
import subprocess
import time

import msgspec
import pytest

from stream.bench import checking, traffic
from stream.settings import Settings
from tests.support.deployment import COMMAND, deixis, peak_memory

SHAPES = [[], ["--devices", 100_000], ["--items", 50], ["--words", 8], ["--words", 80], ["--partitions", 64]]


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_a_worker(shape, real_kafka, own_redis, capsys):
    servers = {"DEIXIS_BROKER": f"kafka://{real_kafka.address}", "DEIXIS_REDIS_URL": own_redis.url}
    result = deixis("bench", "--json", "--rate", 0, *shape, **servers)
    assert result.returncode == 0, result.stdout + result.stderr
    backlog = json.loads(result.stdout)["backlog"]
    assert not any(backlog["faults"].values())
    with capsys.disabled():
        each, memory = 1e6 / backlog["per_cpu_second"], backlog["memory_bytes"] >> 20
        print(f"\n{' '.join(map(str, shape)) or 'usual':18}{each:6.0f} us an utterance, {memory} MB", end=" ")


def measure(*arguments):
    """Its lines of output, seconds, and peak megabytes."""
    began = time.perf_counter()
    with subprocess.Popen([*COMMAND, *map(str, arguments)], stdout=subprocess.PIPE) as process:
        lines, memory = 0, 0
        while block := process.stdout.read1(1 << 20):
            lines += block.count(b"\n")
            memory = max(memory, peak_memory(process))
    assert process.returncode == 0
    return lines, time.perf_counter() - began, memory >> 20


@pytest.mark.parametrize("lines", [1, 100_000, 1_000_000])
def test_the_commands(lines, starter, tmp_path, capsys):
    trace = traffic.Tracer(traffic.generated_examples(), traffic.Shape()).trace("t", lines, 10**12, 600_000)
    utterances, screens, examples = (tmp_path / name for name in ("utterances", "screens", "examples"))
    for file in (utterances, screens):
        file.write_bytes(b"\n".join(event.value for event in trace.of(file.name)))
    with examples.open("wb") as file:
        for requests in checking.joined(trace, starter, Settings()):
            file.write(
                msgspec.json.Encoder().encode_lines({"text": r.text, "screen": r.screen} for r in requests)
            )
    for command in (["predict", examples], ["replay", "--utterances", utterances, "--screens", screens]):
        answers, seconds, memory = measure(*command)
        assert answers == lines
        with capsys.disabled():
            rate = f"{seconds:6.2f} s, {lines / seconds:7,.0f} a second"
            print(f"\n{command[0]:8}{lines:10,} lines {rate}, {memory} MB", end=" ")
