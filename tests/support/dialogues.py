"""Generated dialogues whose last answer takes its meaning from the first turn and from the prompt."""

import random

from models.examples import Example, LabelledSpan, in_dialogues
from models.schema import Act, Prompt
from tests.support.deployment import deixis, json_lines, write_lines
from tests.support.events import BOOKS, FILMS, as_items, prompt, screen, topic_of, utterance

DOMAINS = ("hotel", "bus", "table")
_ASKS = {
    "count": Prompt("For how many people?", (Act("request", "people"),)),
    "time": Prompt("At what time?", (Act("request", "time"),)),
}
_BOOK = Prompt("Shall I book it?", (Act("confirm", "people"), Act("confirm", "time"), Act("offer")))


def dialogues(count, seed, with_screens=False):
    rng, examples = random.Random(seed), []
    for number in range(count):
        domain, turn = rng.choice(DOMAINS), {"dialogue": f"{seed}-{number}", "slots": ()}
        examples.append(Example(f"find me a {domain}", intent=f"find_{domain}", **turn))
        for slot in rng.sample(list(_ASKS), rng.randint(1, 2)):
            word = rng.choice(["two", "five", "seven"])
            said = turn | {"slots": (LabelledSpan(slot, 0, len(word)),)}
            examples.append(Example(word, prompt=_ASKS[slot], intent=slot, **said))
        examples.append(Example("yes", prompt=_BOOK, intent=f"confirm_{domain}", **turn))
        if with_screens:
            kind, items = rng.choice([("film", FILMS), ("book", BOOKS)])
            shown = {"screen": as_items(items), "prompt": Prompt("Which one?"), "referent": items[1]["id"]}
            examples.append(Example("the second one", intent=f"choose_{kind}", **shown, **turn))
    return list(in_dialogues(examples))


def as_events(lines, devices, seed=0):
    """Examples, as JSON objects, dealt out to devices and interleaved. Utterance n is `u<n>`."""
    rng, own, queues = random.Random(seed), {}, [[] for _ in range(devices)]
    for number, line in enumerate(lines):
        device = own.setdefault(session := line.get("dialogue", str(number)), len(own) % devices)
        at, ids = 1000 * len(queues[device]), {"device": f"d{device}", "session_id": session}
        turn = [screen(f"s{number}", at, line.get("screen") or [], ids["device"])]
        turn += [prompt(at + 100, **line["prompt"], **ids)] if line.get("prompt") else []
        heard = {key: line[key] for key in ("alternatives", "confidence", "speech") if key in line}
        queues[device].append([*turn, utterance(f"u{number}", at + 500, line["text"], **ids, **heard)])
    order = [queue for queue in queues for _ in queue]
    rng.shuffle(order)
    return [event for queue in order for event in queue.pop(0)]


def agreed_answers(deployment, lines, devices):
    """The worker's answers, once they are found to equal those of `predict` and `replay`.

    The first half is a backlog for two workers. One of them is killed, and the rest is sent with repeats.
    """
    events, topics, folder = as_events(lines, devices), deployment.topics, deployment.folder
    files = {"--utterances": topics.utterances, "--screens": topics.screens, "--prompts": topics.prompts}
    options = []
    for option, topic in files.items():
        options += option, write_lines(folder / topic, [e for e in events if topic_of(e, topics) == topic])
    replayed = json_lines(deixis("replay", *options, **deployment.environment).stdout)
    predicted = json_lines(
        deixis("predict", write_lines(folder / "lines", lines), **deployment.environment).stdout
    )

    utterances, half = [e for e in events if "utterance_id" in e], events[: len(events) // 2]
    early = [e for e in half if "utterance_id" in e]
    deployment.create_topics()
    deployment.send([e for e in half if "utterance_id" not in e], partitioner="consistent")
    deployment.send(early)
    workers = deployment.start(), deployment.start()
    deployment.answers(early)
    workers[0].kill()
    deployment.send([e for e in events[len(half) :] if "utterance_id" not in e], partitioner="consistent")
    deployment.send(early[-50:] + utterances[len(early) :])
    answers = deployment.answers(utterances)

    assert len(replayed) == len(predicted) == len(lines)
    for event in replayed:
        assert answers[event["utterance_id"]] == [event] * len(answers[event["utterance_id"]])
        assert predicted[int(event["utterance_id"][1:])].items() <= event.items()
    return [answers[f"u{n}"][0] for n in range(len(lines))]
