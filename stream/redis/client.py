"""Sending Redis a batch's commands. No error from here quotes a command, and so a user's text."""

import asyncio
import math
from collections.abc import Callable, Sequence
from typing import Any

import hiredis
from redis.asyncio import Redis, RedisCluster
from redis.exceptions import RedisClusterException, RedisError

from stream.redis.connection import TIMEOUT, Client

Command = tuple[bytes | str | int, ...]

FAILURES = RedisError, RedisClusterException, OSError
_TOGETHER = 2048  # Commands that must be answered within one timeout.
_pack: Callable[[Any], bytes] = hiredis.pack_command


async def responds(redis: Client) -> bool:
    """To a script, which unlike a ping also waits while writes are paused."""
    try:
        if isinstance(redis, RedisCluster):  # Its nodes may have changed roles.
            await redis.initialize()
            await redis.nodes_manager.initialize()
            await redis.script_load("return 1")  # This asks every primary.
        return bool(await run_all(redis, [("EVAL", "return 1", 0)]))
    except FAILURES:
        return False


async def load_scripts(redis: Client, scripts: Sequence[str], **constants: object) -> dict[str, Command]:
    """How to call each."""
    hashes = [await redis.script_load(script % constants) for script in scripts]
    return {script: ("EVALSHA", name) for script, name in zip(scripts, hashes, strict=True)}


async def run_all(redis: Client, commands: Sequence[Command]) -> list[Any]:
    """Each command's reply. It raises the first error. A cluster keeps the order only within a key."""
    parts = [commands[start : start + _TOGETHER] for start in range(0, len(commands), _TOGETHER)]
    if isinstance(redis, RedisCluster):
        return [reply for part in parts for reply in await _run_in_cluster(redis, part)]
    return await _run_on_server(redis, parts)


async def _run_on_server(redis: Redis, parts: Sequence[Sequence[Command]]) -> list[Any]:
    """redis-py's pipeline takes several times as long, mostly to start a timer for every reply."""
    replies: list[Any] = []
    connection = await redis.connection_pool.get_connection()  # type: ignore[no-untyped-call]
    try:
        for part in parts:
            await connection.send_packed_command(b"".join(map(_pack, part)))
        for part in parts:
            async with asyncio.timeout(TIMEOUT):
                replies += [await connection.read_response(timeout=math.inf) for _ in part]
    except BaseException:
        await connection.disconnect(nowait=True)  # Or its unread replies would answer other commands.
        raise
    finally:
        await redis.connection_pool.release(connection)
    return replies


async def _run_in_cluster(cluster: RedisCluster, commands: Sequence[Command]) -> list[Any]:
    pipeline = cluster.pipeline()
    for command in commands:
        pipeline.execute_command(*command)
    try:
        async with asyncio.timeout(TIMEOUT):
            replies = await pipeline.execute(raise_on_error=False)
    except RedisClusterException as error:
        raise RedisError(type(error).__name__) from None
    if failure := next((reply for reply in replies if isinstance(reply, Exception)), None):
        raise failure if isinstance(failure, RedisError) else RedisError(type(failure).__name__)
    return replies
