"""Samples matched with their labels, whichever comes first and however often.

An utterance is known by its device and its id. Its first sample counts, and its latest label. They are kept
in a temporary SQLite database, so memory does not grow with them. It has no ids and nothing that was said.
"""

import hashlib
import sqlite3
from collections.abc import Iterable
from typing import NamedTuple

import msgspec
from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import replace

from models.examples import LabelledSpan
from models.schema import Span, spans
from models.tally import Segment
from stream.core.events import rescaled
from stream.quality.records import Label, Sample
from stream.quality.scores import Outcome, slot_mentions

_SCHEMA = """
CREATE TABLE samples (key BLOB PRIMARY KEY, time INT, model TEXT, segment TEXT, answer BLOB) WITHOUT ROWID;
CREATE INDEX by_time ON samples (time, model, segment);
CREATE TABLE labels (
    key BLOB PRIMARY KEY, made INT, received INT, place INT, label BLOB, time INT, outcome BLOB
) WITHOUT ROWID;
CREATE TRIGGER sampled AFTER INSERT ON samples BEGIN
    UPDATE labels SET time = new.time, outcome = judge(new.answer, label) WHERE key = new.key;
END;
"""
_ADD_LABEL = """
INSERT INTO labels SELECT ?1, ?2, ?3, ?4, ?5, time, judge(answer, ?5)
FROM (SELECT 1) LEFT JOIN samples ON key = ?1 WHERE true
ON CONFLICT DO UPDATE SET (made, received, place, label, time, outcome) =
    (excluded.made, excluded.received, excluded.place, excluded.label, excluded.time, excluded.outcome)
WHERE (excluded.made, excluded.received, excluded.place) >= (made, received, place)
"""


class Arrived(NamedTuple):
    label: Label
    time: int  # Its record's.
    place: int  # Its offset or line, which settles a tie.


class _Answer(Struct, array_like=True):
    model: str
    design: str
    segment: Segment
    probability: float
    intent: str
    slots: list[Span]
    referent: bytes | None


class Verdict(Struct):
    """A label without its ids."""

    intent: str
    slots: tuple[LabelledSpan, ...] | None
    referent: bytes | UnsetType | None = UNSET  # From `digest`.


_encode = msgspec.msgpack.Encoder().encode
_answers, _verdicts, _outcomes = map(msgspec.msgpack.Decoder, (_Answer, Verdict, Outcome))


def digest(*ids: str) -> bytes:
    return hashlib.blake2b(_encode(ids), digest_size=12).digest()


def key_of(record: Sample | Label) -> bytes:
    return digest(record.device_id, record.utterance_id)


class Ledger:
    """For one thread at a time."""

    def __init__(self) -> None:
        self._db = sqlite3.connect("", check_same_thread=False)
        self._db.create_function("judge", 2, _judge, deterministic=True)
        self._db.executescript(f"PRAGMA journal_mode = OFF; PRAGMA cache_size = -8000; {_SCHEMA}")

    def close(self) -> None:
        self._db.close()

    def add_samples(self, samples: Iterable[Sample]) -> int:
        """Gives how many were new."""
        rows = ((key_of(s), s.predicted_at, s.model, s.segment, _encode(_answer(s))) for s in samples)
        with self._db:
            return self._db.executemany("INSERT OR IGNORE INTO samples VALUES (?, ?, ?, ?, ?)", rows).rowcount

    def add_labels(self, arrivals: Iterable[Arrived]) -> None:
        rows = (
            (key_of(label), label.time(time), rescaled(time), place, _encode(_verdict(label)))
            for label, time, place in arrivals
        )
        with self._db:
            self._db.executemany(_ADD_LABEL, rows)

    def forget_before(self, time: int) -> None:
        with self._db:
            self._db.execute("DELETE FROM samples WHERE time < ?", [time])
            self._db.execute("DELETE FROM labels WHERE coalesce(time, received) < ?", [time])

    def verdict(self, sample: Sample) -> Verdict | None:
        row = self._db.execute("SELECT label FROM labels WHERE key = ?", [key_of(sample)]).fetchone()
        return _verdicts.decode(row[0]) if row else None

    def outcomes(self, since: int, until: int) -> dict[Outcome, int]:
        """Of the labelled samples that were answered between these times."""
        query = "SELECT outcome, count(*) FROM labels WHERE time BETWEEN ? AND ? GROUP BY outcome"
        return {
            _outcomes.decode(outcome): times for outcome, times in self._db.execute(query, [since, until])
        }

    def sampled(self, since: int, until: int) -> dict[tuple[str, Segment], int]:
        query = (
            "SELECT model, segment, count(*) FROM samples WHERE time BETWEEN ? AND ? GROUP BY model, segment"
        )
        return {(model, segment): count for model, segment, count in self._db.execute(query, [since, until])}

    def earliest(self, since: int) -> int | None:
        found: int | None = self._db.execute(
            "SELECT min(time) FROM samples WHERE time >= ?", [since]
        ).fetchone()[0]
        return found

    def unmatched(self) -> int:
        """Labels of no sample that is known."""
        return int(self._db.execute("SELECT count(*) FROM labels WHERE time IS NULL").fetchone()[0])


def _answer(sample: Sample) -> _Answer:
    answer = sample.prediction
    referent = digest(answer.referent.id) if answer.referent else None
    drawn = sample.model, sample.design, sample.segment, sample.inclusion_probability
    return _Answer(*drawn, answer.intent, spans(answer.slots), referent)


def _verdict(label: Label) -> Verdict:
    verdict = Verdict(label.intent, label.spans)
    if label.referent is UNSET:
        return verdict
    return replace(verdict, referent=None if label.referent is None else digest(label.referent))


def _judge(stored_answer: bytes | None, stored_verdict: bytes) -> bytes | None:
    if stored_answer is None:
        return None
    answer, verdict = _answers.decode(stored_answer), _verdicts.decode(stored_verdict)
    wanted = None if verdict.slots is None else spans(verdict.slots)
    return _encode(
        Outcome(
            answer.model,
            answer.design,
            answer.segment,
            answer.probability,
            answer.intent,
            verdict.intent,
            None if wanted is None else slot_mentions(answer.slots, wanted),
            None if verdict.referent is UNSET else verdict.referent == answer.referent,
        )
    )
