"""Says the same words to different screens and prompts, and prints what the worker makes of them."""

import json
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from confluent_kafka import Consumer, Producer, TopicPartition

from stream.clock import now_ms
from stream.demo import monitoring
from stream.demo.local import EmbeddedBroker, embedded_redis
from stream.kafka.topics import Topics
from stream.process import Worker, unset_settings
from stream.settings import Settings

Event = dict[str, Any]

SCREENS = {
    "films": ("Onscreen_Movie", ["Harry Potter", "Interstellar", "Dune"]),
    "books": ("Onscreen_Book", ["Dune", "Jane Eyre", "Harry Potter"]),
    "songs": ("Onscreen_Music", ["Hey Jude", "Jolene", "Take Five"]),
    "cafes": ("Point_Of_Interest", ["Corner Bakery", "Harbor Coffee", "Lucky Diner"]),
}


class Scene(NamedTuple):
    text: str
    screen: str | None
    next_screen: str | None = None  # Shown after speech began, but sent before the utterance.
    prompt: str | None = None


SCENES = [
    *(Scene("play the second one", screen) for screen in ("films", "books", "songs", None)),
    *(Scene("play harry potter", screen) for screen in ("films", "books")),
    Scene("select the last one", "cafes"),
    Scene("select the last one", "films", next_screen="books"),
    Scene("will it rain in boston tomorrow", "films"),
    *(Scene("seven", None, prompt=prompt) for prompt in ("For how many people?", "At what time?")),
    Scene("i am", None, prompt="Are you still watching?"),
    *(Scene("dune", screen, prompt="Which one?") for screen in ("films", "books")),
    Scene("turn off the lights", None, prompt="For how many people?"),
]


def traffic(topics: Topics, now: int) -> Iterator[tuple[str, Event]]:
    """Each scene has a device of its own. The screens and prompts come first."""
    for number, scene in enumerate(SCENES):
        for screen, timestamp in ((scene.screen, now - 5000), (scene.next_screen, now - 500)):
            if screen:
                kind, names = SCREENS[screen]
                items = [{"id": f"i{n}", "type": kind, "name": name} for n, name in enumerate(names, start=1)]
                event = {
                    "device_id": f"d{number}",
                    "timestamp": timestamp,
                    "screen_id": screen,
                    "items": items,
                }
                yield topics.screens, event
        if scene.prompt:
            yield topics.prompts, {"device_id": f"d{number}", "timestamp": now - 3000, "text": scene.prompt}
    for number, scene in enumerate(SCENES):
        ids = {"utterance_id": f"u{number}", "device_id": f"d{number}"}
        yield topics.utterances, {**ids, "timestamp": now - 1500, "text": scene.text}


def exchange(broker: str, topics: Topics) -> dict[str, tuple[str, Event]]:
    """Sends the scenes, and gives each answer with the topic that it came on."""
    client: dict[str, Any] = {"bootstrap.servers": broker, "log_level": 0}
    producer = Producer(client)
    for topic, event in traffic(topics, now_ms()):
        producer.produce(topic, json.dumps(event).encode(), event["device_id"])
        producer.flush(10)
    consumer = Consumer({**client, "group.id": "demo", "enable.auto.commit": False})
    consumer.assign([TopicPartition(topic, n, 0) for topic in topics.intents.values() for n in range(4)])
    answers: dict[str, tuple[str, Event]] = {}
    while len(answers) < len(SCENES) and (message := consumer.poll(30)):
        event = json.loads(message.value() or b"")
        answers[event["utterance_id"]] = str(message.topic()), event
    consumer.close()
    return answers


def show(answers: dict[str, tuple[str, Event]]) -> None:
    print("\nThe screens:")
    for screen, (_, names) in SCREENS.items():
        print(f"  {screen}: {', '.join(names)}")
    for number, scene in enumerate(SCENES):
        if not number or scene.text != SCENES[number - 1].text:
            print(f'\n"{scene.text}"')
        topic, event = answers[f"u{number}"]
        meant = event["referent"]["name"] if event["referent"] else ""
        slots = ", ".join(f"{slot['label']}={slot['value']}" for slot in event["slots"])
        if scene.prompt:
            print(f'  after "{scene.prompt}"')
        print(f"  {scene.screen or 'nothing':8} {event['intent']:30} {topic:21} {meant or slots}")
        if scene.next_screen:
            print(f"  {'':8} (the screen turned to {scene.next_screen} a second after speech began)")
    print("\nThe first answer, whole:\n" + json.dumps(answers["u0"][1]))


def main() -> None:
    print("Starting an embedded Kafka and Redis, and `faust -A stream.app worker` ...", flush=True)
    unset_settings()
    with ExitStack() as stack:
        broker, redis_url = EmbeddedBroker(), stack.enter_context(embedded_redis())
        topics = Topics(Settings(), Settings().load_routes())
        broker.create(topics.every)
        log = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "worker.log"
        servers = {"DEIXIS_BROKER": f"kafka://{broker.address}", "DEIXIS_REDIS_URL": redis_url}
        worker = Worker(servers | monitoring.SETTINGS, log)
        stack.callback(worker.kill)
        worker.wait_until_ready()
        answers = exchange(broker.address, topics)
        if len(answers) < len(SCENES):
            sys.exit(f"the worker answered {len(answers)} of {len(SCENES)}:\n{log.read_text()}")
        show(answers)
        monitoring.show(Settings.from_environment(servers))


if __name__ == "__main__":
    main()
