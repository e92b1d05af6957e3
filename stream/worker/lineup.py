"""The models that a worker has loaded, and which of them answer."""

import asyncio
import logging
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from models.errors import UserError
from models.model import Model
from models.verification import load_verified
from stream.core.rollout import Plan, Release, Trial
from stream.core.routing import Route, Router
from stream.quality.drift import Detector
from stream.quality.sampling import Sampler
from stream.settings import Settings
from stream.worker.log import describe_failure

log = logging.getLogger("deixis.worker")

_REST = 0.2  # Seconds between the stages of a load, in which the answers catch up.


@dataclass(frozen=True, eq=False)
class Served:
    """A model and all that goes with it."""

    model: Model
    router: Router
    sampler: Sampler
    detector: Detector | None


class Lineup(NamedTuple):
    """A batch keeps the one that it was joined under, so a swap falls between batches."""

    serving: Served
    trial: Trial | None = None
    tried: Served | None = None

    def roles(self) -> list[tuple[str, Served]]:
        return [
            ("serving", self.serving),
            *([(self.trial.role, self.tried)] if self.trial and self.tried else []),
        ]

    @property
    def turns(self) -> int:
        return max(served.model.spec.turns for _, served in self.roles())


def load(settings: Settings, routes: Mapping[str, Route], release: Release | None, rest: float) -> Served:
    """Raises UserError for a bundle that is not fit to answer."""
    settings = settings.serving(release)
    model = load_verified(Path(settings.model), settings.device, release.name if release else None, rest)
    router, reference = Router(routes, model.name, model.spec), settings.load_reference(model.name)
    if advice := router.advice():
        log.info(advice)
    if not reference:
        log.warning("the bundle has no reference, so drift is not measured: `deixis reference` makes one")
    detector = Detector(reference, settings.drift_tolerance) if reference else None
    return Served(model, router, Sampler(model, settings.sample_rates(), reference), detector)


class Models:
    """Follows a plan as far as it can. What served last stays loaded, so a rollback needs no disk."""

    lineup: Lineup

    def __init__(self, settings: Settings, routes: Mapping[str, Route]) -> None:
        self._settings, self._routes = settings, routes
        self._loaded: dict[Release | None, Served] = {}
        self.failure: str | None = None

    async def open(self, plan: Plan) -> None:
        """A worker whose planned model is bad starts with the latest one that is not."""
        for release in dict.fromkeys([plan.serving, *plan.earlier, None]):
            try:
                self._load(release, rest=0)  # Nothing waits yet, and a thread would keep memory of its own.
                self.lineup = Lineup(self._loaded[release])
                break
            except UserError as error:
                failure = error
        else:
            raise failure
        await self.follow(plan)

    async def follow(self, plan: Plan) -> None:
        """Loading has a thread of its own, so the old lineup goes on answering meanwhile."""
        lineup, failure = Lineup(self.lineup.serving), None
        try:
            lineup = Lineup(await self._served(plan.serving))
            if plan.trial:
                lineup = Lineup(lineup.serving, plan.trial, await self._served(plan.trial.release))
        except UserError as error:
            failure = str(error)
            if failure != self.failure:
                log.error(
                    "the rollout is not followed, and %s serves: %s", lineup.serving.model.name, failure
                )
        self.lineup, self.failure = lineup, failure
        self._loaded = {
            release: served
            for release, served in self._loaded.items()
            if served in (lineup.serving, lineup.tried) or release in plan.earlier[:1]
        }
        if not failure:
            log.info(", ".join(f"{role} {each.model.name}" for role, each in lineup.roles()))

    async def _served(self, release: Release | None) -> Served:
        if release not in self._loaded:
            await asyncio.to_thread(self._load, release, _REST)
        return self._loaded[release]

    def _load(self, release: Release | None, rest: float) -> None:
        try:
            self._loaded[release] = load(self._settings, self._routes, release, rest)
        except UserError:
            raise
        except Exception as error:  # Whatever is in a bundle, the one that serves goes on.
            raise UserError(f"loading a model {describe_failure(error)}") from None
