"""Noticing that one shard of a cluster has lost data, which the board on another shard would not show.

witness.v1:<n>   a random token on each shard, under the first such name that hashes to it

The tokens, with each primary's run id and count of evictions, make a fingerprint. A flush, a restart, a
failover or an eviction on any shard changes it.
"""

import hashlib
import secrets

from redis.asyncio import RedisCluster

from stream.redis import scripts as lua
from stream.redis.client import run_all
from stream.redis.connection import Client
from stream.settings import Settings

_MOST_NAMES = 200_000  # Enough to hit a shard that has a single slot.


class Shards:
    def __init__(self, redis: Client, settings: Settings, ttl: int) -> None:
        self._cluster = redis if isinstance(redis, RedisCluster) else None
        self._prefix, self._ttl = settings.qualified("witness.v1:"), ttl
        self._keys: dict[str, str] = {}  # By primary.

    def forget_layout(self) -> None:
        self._keys = {}

    async def fingerprint(self) -> bytes:
        """Empty for a single server, which keeps or loses the board with the rest."""
        if not self._cluster:
            return b""
        primaries = {node.name for node in self._cluster.get_primaries()}
        if self._keys.keys() != primaries:
            self._keys = self._one_key_each(self._cluster, len(primaries))
        token = secrets.token_hex(8)
        calls = [("EVAL", lua.WITNESS, 1, key, token, self._ttl) for key in self._keys.values()]
        return (
            hashlib.blake2b(b" ".join(await run_all(self._cluster, calls)), digest_size=8)
            .hexdigest()
            .encode()
        )

    def _one_key_each(self, cluster: RedisCluster, primaries: int) -> dict[str, str]:
        keys: dict[str, str] = {}
        for number in range(_MOST_NAMES):
            if node := cluster.get_node_from_key(key := f"{self._prefix}{number}"):
                keys.setdefault(node.name, key)
            if len(keys) == primaries:
                break
        return keys
