"""Faust as its manual has it: agents on topics, `take` for batches, and the latest screen in Redis."""

import json

import faust
from redis.asyncio import Redis

from tests.benchmarks.peers.answering import answer, settings, topics

app = faust.App(
    settings.qualified("faust"), broker=settings.broker, value_serializer="raw", web_enabled=False
)
redis = Redis.from_url(settings.redis_url)


def key_of(event):
    return settings.qualified(event["device_id"])


@app.agent(app.topic(topics.screens))
async def remember(screens):
    async for values in screens.take(1000, within=0.005):
        await redis.mset({key_of(json.loads(value)): value for value in values})


@app.agent(app.topic(topics.utterances))
async def understand(utterances):
    async for values in utterances.take(1000, within=0.005):
        said = list(map(json.loads, values))
        shown = [value and json.loads(value) for value in await redis.mget(map(key_of, said))]
        for topic, key, value in answer(zip(said, shown, strict=True)):
            await app.producer.send(topic, key, value, None, None, None)


if __name__ == "__main__":
    app.main()
