"""A TCP proxy on loopback that a test can cut, silence, slow down or point elsewhere."""

import asyncio
import threading

from stream.process import free_port


class _Side(asyncio.Protocol):
    """One of the two sockets of a proxied connection."""

    def __init__(self, proxy, other=None):
        self._proxy, self.other, self.is_silent = proxy, other, False
        self._due = 0.0

    def connection_made(self, transport):
        self.transport = transport
        self._proxy.sides.add(self)
        if not self.other:
            transport.pause_reading()
            self._joining = asyncio.create_task(self._join())

    async def _join(self):
        try:
            _, self.other = await asyncio.get_running_loop().create_connection(
                lambda: _Side(self._proxy, self), "127.0.0.1", self._proxy.target
            )
            self.transport.resume_reading()
        except OSError:
            self.transport.abort()

    def data_received(self, data):
        if not self.is_silent:
            self._in_turn(self._pass_on, data)

    def connection_lost(self, error):
        self._proxy.sides.discard(self)
        if self.other and not self.is_silent:
            self._in_turn(self.other.transport.close)

    def _pass_on(self, data):
        if not self.other.transport.is_closing():
            self.other.transport.write(data)

    def _in_turn(self, action, *arguments):
        loop = asyncio.get_running_loop()
        if self._proxy.delay or self._due > loop.time() - 0.1:
            self._due = max(self._due + 1e-6, loop.time() + self._proxy.delay)
            loop.call_at(self._due, action, *arguments)
        else:
            action(*arguments)


class Proxy:
    def __init__(self, target):
        """`target` is a port. `delay` is in seconds, each way."""
        self.port, self.target, self.delay, self.sides = free_port(), target, 0.0, set()
        self._loop = asyncio.new_event_loop()
        self._server = self._loop.run_until_complete(
            self._loop.create_server(lambda: _Side(self), "127.0.0.1", self.port)
        )
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    def cut(self):
        """Resets every connection."""
        self._loop.call_soon_threadsafe(lambda: [side.transport.abort() for side in list(self.sides)])

    def silence(self):
        """Drops all that the present connections carry from now on, as a firewall would. New ones work."""
        self._loop.call_soon_threadsafe(lambda: [setattr(side, "is_silent", True) for side in self.sides])

    def close(self):
        self.cut()
        self._loop.call_soon_threadsafe(self._server.close)
        self._loop.call_soon_threadsafe(self._loop.call_soon, self._loop.stop)
        self._thread.join()
        self._loop.close()
