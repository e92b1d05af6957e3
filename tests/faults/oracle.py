"""Checks every output against what the inputs allow. It shares no code with the worker."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import pairwise

from tests.faults.traffic import DAY, SKEWS

MAX_AGE_S, SILENCE_S, LATE_AFTER_S = 40, 15, 5
_LATE_SLACK_MS = 11_000  # An answer may be in Kafka's hands this long after it was judged on time.
_DEGRADED = "degraded", None


@dataclass
class Episode:
    """A fault, from when it began until the workers had caught up, in epoch milliseconds."""

    name: str
    began: int
    ended: int
    may_degrade: bool = False
    may_repeat: bool = False
    silence: int = 0  # The longest time for which the utterances of any one partition got no new answer.
    longest_wait: int = 0  # Of an utterance sent meanwhile, catching up included.
    degraded: int = 0
    repeats: int = 0


@dataclass
class Verdict:
    counts: Counter = field(default_factory=Counter)
    breaches: dict = field(default_factory=lambda: defaultdict(list))  # Descriptions, by kind.
    answered_at: dict = field(default_factory=lambda: defaultdict(set))  # By the utterance's partition.

    def breach(self, kind, *details):
        self.breaches[kind].append(" ".join(map(str, details)))


def judge(logs, episodes):
    """Fills in the episodes' figures too."""
    verdict, calm = Verdict(), Episode("calm", 0, 0)

    def episode_at(time):
        return next((each for each in episodes if each.began <= time <= each.ended), calm)

    letters = dict(logs.dead_letters)
    for device in logs.utterances.keys() | logs.answers.keys():
        _Device(device, logs, episodes, episode_at, verdict).check(letters)
    for records in (*logs.screens.values(), *logs.prompts.values()):
        for record in records:
            if letters.pop(record.place, None) != record.fate:
                verdict.breach("lost" if record.fate else "wrongly refused", record)
    for place, cause in letters.items():
        verdict.breach("invented", place, cause)
    for times in verdict.answered_at.values():
        for before, after in pairwise(sorted(times)):
            episode = episode_at((before + after) // 2)
            episode.silence = max(episode.silence, after - before)
    verdict.counts["dead letters"] = len(logs.dead_letters)
    return verdict


class _Device:
    def __init__(self, name, logs, episodes, episode_at, verdict):
        self._name, self._episodes, self._episode_at, self._verdict = name, episodes, episode_at, verdict
        self._screens, self._prompts = logs.screens.get(name, ()), logs.prompts.get(name, ())
        self._utterances, self._answers = logs.utterances.get(name, ()), logs.answers.get(name, ())

    def check(self, letters):
        verdict, answers, turns = self._verdict, defaultdict(list), []
        for answer in self._answers:
            answers[answer.utterance_id].append(answer)
        copies = Counter(said.utterance_id for said in self._utterances)
        order = {}
        for said in self._utterances:
            cause, own = letters.pop(said.place, None), answers.get(said.utterance_id, ())
            if not said.final:
                continue
            verdict.counts["utterances"] += 1
            if said.fate and cause != said.fate:
                verdict.breach("lost", said, cause)
            elif not said.fate and cause not in (None, "answer_too_large"):
                verdict.breach("wrongly refused", said, cause)
            elif not (cause or own):
                verdict.breach("lost", said)
            if not said.fate and said.utterance_id not in order:
                order[said.utterance_id] = len(order)
                self._check_answers(said, own, copies[said.utterance_id], turns)
            if said.fate in (None, "inference_failed"):
                turns.append(said)
        for name in answers.keys() - order.keys():
            verdict.breach("invented", answers[name])
        self._check_order(answers, order)

    def _check_answers(self, said, answers, copies, turns):
        verdict, prompt = self._verdict, self._latest_prompt(said)
        serves = prompt and said.timestamp - prompt.timestamp <= 1000 * SILENCE_S
        serves = serves and not any(prompt.timestamp <= turn.timestamp <= said.timestamp for turn in turns)
        is_skewed = abs(said.timestamp - said.sent) > DAY / 2  # Such a device may be degraded at any time.
        for number, answer in enumerate(sorted(answers, key=lambda answer: answer.appended)):
            episode, context = self._episode_at(answer.appended), answer.context
            if number == 0:
                verdict.answered_at[said.place[1]].add(answer.appended)
                sent_in = self._episode_at(said.sent)
                sent_in.longest_wait = max(sent_in.longest_wait, answer.appended - said.sent)
            if number >= copies:
                episode.repeats += 1
                verdict.counts["repeats"] += 1
                if not episode.may_repeat:
                    verdict.breach("repeated", episode.name, answer)

            screen = context.status, context.screen_id
            if screen in self._right_screens(said, answer.appended):
                verdict.counts[context.status] += 1
            elif screen != _DEGRADED:
                verdict.breach("misjoined", episode.name, said, answer)
            elif episode.may_degrade or is_skewed:
                episode.degraded += 1
                verdict.counts["degraded by a fault"] += 1
            else:
                verdict.breach("degraded", episode.name, said, answer)

            if context.dialogue and context.prompt_timestamp is None:
                verdict.counts["dialogue degraded by a fault"] += 1
                if not (is_skewed or self._may_lack_turns(prompt or said, answer)):
                    verdict.breach("degraded", episode.name, said, answer)
            elif context.prompt_timestamp != (prompt.timestamp if serves else None):
                verdict.breach("misjoined", episode.name, said, prompt, answer)
            verdict.counts["prompted"] += context.prompt_timestamp is not None

            overdue = answer.appended - said.timestamp - 1000 * LATE_AFTER_S
            verdict.counts["late"] += answer.late
            if overdue < 0 if answer.late else overdue > _LATE_SLACK_MS:
                verdict.breach("lateness", episode.name, said, answer)

    def _right_screens(self, said, answered):
        """Every screen sent before the utterance counts. Those sent before its answer may."""
        allowed, shown, shown_at, forgotten_at = set(), None, 0, 0

        def verdict():
            if shown is None:
                return ("none", None) if said.timestamp >= forgotten_at else _DEGRADED
            if shown.fate:
                return _DEGRADED
            if said.timestamp - shown_at > 1000 * MAX_AGE_S:
                return "stale", None
            return "joined" if shown.items else "blank", shown.screen_id

        for screen in self._screens:
            if screen.sent > answered:
                break
            if screen.sent > said.sent:
                allowed.add(verdict())
            at = screen.sent if screen.fate else screen.timestamp  # A refused screen has its record's time.
            if screen.screen_id is None:
                shown, shown_at, forgotten_at = None, 0, screen.sent
            elif screen.screen_id == said.screen_id if said.screen_id else shown_at <= at <= said.timestamp:
                shown, shown_at = screen, at
        return allowed | {verdict()}

    def _latest_prompt(self, said):
        earlier = [prompt for prompt in self._prompts if prompt.timestamp <= said.timestamp]
        return max(earlier, key=lambda prompt: prompt.timestamp, default=None)

    def _may_lack_turns(self, since, answer):
        slack = 12_000 if self._name in SKEWS else 0
        return any(
            each.may_degrade and each.began <= answer.appended and since.sent <= each.ended + slack
            for each in self._episodes
        )

    def _check_order(self, answers, order):
        firsts = {name: min(own, key=lambda answer: answer.appended) for name, own in answers.items()}
        last = {}
        for answer in self._answers:
            if answer is firsts[answer.utterance_id] and answer.utterance_id in order:
                if order[answer.utterance_id] < last.get(answer.route, 0):
                    self._verdict.breach("out of order", self._episode_at(answer.appended).name, answer)
                last[answer.route] = order[answer.utterance_id]
