"""Whether a worker is making progress. It counts ticks, so a pause of the whole process counts for one."""

from collections.abc import Hashable, Mapping


class Watch:
    def __init__(self) -> None:
        self._waits: dict[str, tuple[Hashable, int]] = {}

    def tick(self, outstanding: Mapping[str, Hashable]) -> None:
        """Takes each thing that has work to do, with something that changes whenever it does some."""
        before = self._waits
        self._waits = {
            what: (state, before[what][1] + 1 if what in before and before[what][0] == state else 0)
            for what, state in outstanding.items()
        }

    def stuck(self, ticks: int) -> list[str]:
        """What has stood still for this many ticks."""
        return [what for what, (_, waited) in self._waits.items() if waited >= ticks]
