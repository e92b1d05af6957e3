"""The worker: `faust -A stream.app worker`.

Kafka -> join_context -> understand -> publish -> Kafka. Each event on a channel is a whole fetch or batch,
and a channel holds one, so a slow stage holds back those before it. The agents `sample`, `shadow` and
`monitor` follow behind, and hold back nothing.
"""

import os

from faust import Service, StreamT
from faust.web import Request, Response, View
from prometheus_client import CONTENT_TYPE_LATEST

from models.errors import UserError
from stream.settings import Settings
from stream.worker.assignment import Fetch
from stream.worker.faust_support import App, last_word
from stream.worker.inference import Answered, Work
from stream.worker.monitoring.monitor import Step
from stream.worker.monitoring.sampling import Delivered
from stream.worker.monitoring.shadow import Shadowed

try:
    settings = Settings.from_environment(os.environ)
    app = App(settings)
except UserError as error:
    raise last_word(error) from None

pipeline = app.pipeline
fetches, batches, answers, deliveries, shadowed, readings = (app.channel(maxsize=1) for _ in range(6))


@app.service
class Reader(Service):
    """Feeds the agents. It starts after them and stops before them, so batches in flight are finished."""

    async def on_start(self) -> None:
        await pipeline.start()

    async def on_stop(self) -> None:
        await pipeline.close()

    @Service.task
    async def _read(self) -> None:
        with app.stopping_on_failure():
            async for fetch in pipeline.fetches():
                await fetches.send(value=fetch)

    @Service.task
    async def _gather_deliveries(self) -> None:
        async for delivered in pipeline.sampling.gathered():
            await deliveries.send(value=delivered)

    @Service.task
    async def _send_samples_and_tallies(self) -> None:
        await pipeline.sampling.send_for_ever()

    @Service.task
    async def _gather_for_shadow(self) -> None:
        async for turn in pipeline.shadow.turns():
            await shadowed.send(value=turn)

    @Service.task
    async def _read_for_monitor(self) -> None:
        async for step in pipeline.monitor.steps():
            await readings.send(value=step)


@app.agent(fetches)
async def join_context(stream: StreamT[Fetch]) -> None:
    """Stores screens and prompts, and gives each utterance those of when speech began, and its dialogue."""
    async for fetch in stream:
        async for batch in pipeline.join(fetch):
            await batches.send(value=batch)


@app.agent(batches)
async def understand(stream: StreamT[Work]) -> None:
    """Runs the model on a batch, off the event loop, and routes the results."""
    async for batch in stream:
        await answers.send(value=await pipeline.understand(batch))


@app.agent(answers)
async def publish(stream: StreamT[Answered]) -> None:
    """Sends intent events, slot events and dead letters, and waits until Kafka has them all."""
    async for answered in stream:
        with app.stopping_on_failure():
            await pipeline.publish(answered)


@app.agent(deliveries)
async def sample(stream: StreamT[Delivered]) -> None:
    """Counts every answer, and picks those for `nlu.samples`."""
    async for delivered in stream:
        await pipeline.sampling.sample(delivered)


@app.agent(shadowed)
async def shadow(stream: StreamT[Shadowed]) -> None:
    """Runs any shadow model on requests that were answered, and counts where it differs."""
    async for turn in stream:
        await pipeline.shadow.compare(turn)


@app.agent(readings)
async def monitor(stream: StreamT[Step]) -> None:
    """On one worker: matches labels with samples, and works out the deployment's F1 and drift."""
    async for step in stream:
        await pipeline.monitor.take(step)


@app.timer(settings.tally_every_s)  # type: ignore[untyped-decorator]
async def send_tally() -> None:
    await pipeline.sampling.send_tally()


@app.timer(1.0)  # type: ignore[untyped-decorator]
async def choose_monitor() -> None:
    await pipeline.monitor.lease.renew()


@app.timer(1.0)  # type: ignore[untyped-decorator]
async def read_orders() -> None:
    await pipeline.control.read_orders()


@app.task  # type: ignore[untyped-decorator]
async def follow_rollout() -> None:
    """A timer would warn whenever a model took longer to load than its interval."""
    while not app.should_stop:
        await pipeline.control.follow_plan()
        await app.sleep(0.25)


@app.timer(1.0)  # type: ignore[untyped-decorator]
async def report_to_roster() -> None:
    await pipeline.control.report()


@app.timer(1.0)  # type: ignore[untyped-decorator]
async def commit_offsets() -> None:
    await pipeline.commit()


@app.timer(1.0)  # type: ignore[untyped-decorator]
async def measure_lag() -> None:
    await pipeline.vitals.measure_lag()


@app.timer(1.0)  # type: ignore[untyped-decorator]
async def watch_progress() -> None:
    with app.stopping_on_failure():
        pipeline.vitals.watch()


@app.page("/metrics")
async def metrics(view: View, request: Request) -> Response:
    return view.bytes(pipeline.exposition(), headers={"Content-Type": CONTENT_TYPE_LATEST})


@app.page("/healthz")
async def healthz(view: View, request: Request) -> Response:
    stuck = pipeline.vitals.stuck()
    return view.text(f"no progress in {', '.join(stuck)}\n", status=503) if stuck else view.text("ok\n")


@app.page("/readyz")
async def readyz(view: View, request: Request) -> Response:
    return view.text("ready\n") if pipeline.vitals.is_ready() else view.text("not reading\n", status=503)
