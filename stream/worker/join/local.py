"""A worker's copies of histories, of every kind."""

from stream.core.copies import Copies
from stream.core.events import FEEDS
from stream.core.history import History, Kind
from stream.core.turns import Turns

FEED_BYTES = 96 << 20  # For each.
TURN_BYTES = 192 << 20
USUAL_REACH = 8  # Screens or prompts on either side of an utterance.
SPARE_TURNS = 2  # Beyond those that an utterance needs, for a repeat or a late one.


class LocalCopies:
    def __init__(self) -> None:
        self.feeds = {feed: Copies[History](FEED_BYTES, USUAL_REACH) for feed in FEEDS}
        self.want_turns(0)

    def want_turns(self, count: int) -> None:
        self.turn_reach = count + SPARE_TURNS
        self.turns = Copies[Turns](TURN_BYTES, self.turn_reach)

    def drop(self, kind: Kind, device: str) -> None:
        (self.turns if kind == "turns" else self.feeds[kind]).drop(device)

    def clear(self) -> None:
        self.turns.clear()
        for copies in self.feeds.values():
            copies.clear()
