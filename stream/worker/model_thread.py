"""The one thread that uses the model, so that a slow batch cannot stop heartbeats or health checks."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait

_LOOP_WAITS = 0.02  # Seconds.


class ModelThread:
    def __init__(self) -> None:
        self._executor = ThreadPoolExecutor(1, "inference")

    async def run[**Arguments, Result](
        self, work: Callable[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Result:
        """The event loop stands still for short work.

        Otherwise the two threads would trade the interpreter's lock at every array operation and every
        socket call, and a small batch would take several times as long.
        """
        future = self._executor.submit(work, *args, **kwargs)
        return future.result() if wait([future], _LOOP_WAITS).done else await asyncio.wrap_future(future)
