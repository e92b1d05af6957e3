"""A worker that neither samples, tallies nor monitors: `faust -A tests.benchmarks.unmonitored worker`."""

from stream.app import app
from stream.redis.lease import Lease
from stream.worker.monitoring.sampling import Sampling

__all__ = ["app"]


async def _never(lease):
    pass


Sampling.offer = lambda sampling, answered: None
Lease.renew = _never
