"""Which models serve: what is on `nlu.rollouts`. The latest plan is the whole truth."""

import hashlib
from collections.abc import Iterable
from typing import Annotated, Literal, Self, get_args

from msgspec import Meta, Struct
from msgspec.structs import replace

from models.errors import UserError
from models.schema import Prediction, spans
from stream.core.forgetting import hashed

MOST_EARLIER = 10

Difference = Literal["none", "intent", "slots", "referent"]
DIFFERENCES: tuple[Difference, ...] = get_args(Difference)


class Release(Struct, frozen=True):
    """A bundle. Its name ends in a hash, so a folder that was overwritten is noticed."""

    name: str
    folder: str


class Trial(Struct, frozen=True):
    """A model beside the serving one. A canary answers its devices; a shadow is only compared."""

    release: Release
    role: Literal["canary", "shadow"]
    percent: Annotated[float, Meta(ge=0, le=100)] = 100  # Of devices,
    device_hashes: frozenset[str] = frozenset()  # and these besides.

    def takes(self, devices: Iterable[str]) -> list[bool]:
        """A larger share keeps the devices of a smaller one. Each release picks others."""
        salt, bound, named = (
            self.release.name.encode() + b"\0",
            self.percent / 100 * 2**32,
            self.device_hashes,
        )
        return [
            int.from_bytes(hashlib.blake2b(salt + device.encode(), digest_size=4).digest()) < bound
            or bool(named and hashed(device) in named)
            for device in devices
        ]


class Plan(Struct, frozen=True, kw_only=True):
    """In place of a release, None stands for the workers' own DEIXIS_MODEL."""

    format: Literal[1] = 1
    serving: Release | None = None
    trial: Trial | None = None
    earlier: tuple[Release | None, ...] = ()  # Latest first.

    def deployed(self, release: Release | None) -> Self:
        if release == self.serving:
            return replace(self, trial=None)
        return replace(
            self, serving=release, trial=None, earlier=(self.serving, *self.earlier)[:MOST_EARLIER]
        )

    def tried(self, trial: Trial) -> Self:
        return replace(self, trial=trial)

    def promoted(self) -> Self:
        if not self.trial:
            raise UserError("there is no canary or shadow to promote: see `deixis rollout status`")
        return self.deployed(self.trial.release)

    def rolled_back(self) -> Self:
        """A trial ends first. Each further step goes one release back, and never forward again."""
        if self.trial:
            return replace(self, trial=None)
        if not self.earlier:
            raise UserError("there is no earlier model to go back to: see `deixis rollout status`")
        return replace(self, serving=self.earlier[0], earlier=self.earlier[1:])


def difference(one: Prediction, other: Prediction) -> Difference:
    """The first part in which two answers differ. Confidences do not count."""
    if one.intent != other.intent:
        return "intent"
    if spans(one.slots) != spans(other.slots):
        return "slots"
    return "none" if one.referent == other.referent else "referent"
