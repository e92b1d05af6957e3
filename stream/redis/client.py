"""Connecting to Redis, and sending it a batch's commands."""

import asyncio
import logging
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import hiredis
from redis.asyncio import Redis
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import RedisError

from models.errors import UserError
from stream.settings import Settings

log = logging.getLogger("deixis.redis")

Command = tuple[bytes | str | int, ...]

_TIMEOUT = 2.0
_TOGETHER = 2048  # Commands that must be answered within one timeout.
_pack: Callable[[Any], bytes] = hiredis.pack_command


def connect(settings: Settings) -> Redis:
    """Nothing is retried unseen: after any failure the caller attaches again."""
    return Redis.from_url(
        settings.redis_url,
        socket_timeout=_TIMEOUT,
        socket_connect_timeout=_TIMEOUT,
        retry=Retry(NoBackoff(), 0),
    )


async def require_redis(settings: Settings) -> None:
    try:
        async with connect(settings) as redis:
            await redis.eval("return 1", 0)
            with suppress(RedisError):  # Not every server or user allows INFO.
                memory = await redis.info("memory")
                if memory.get("maxmemory") and memory.get("maxmemory_policy") != "noeviction":
                    log.warning(
                        "Redis may evict keys, which degrades answers: set maxmemory-policy noeviction"
                    )
    except (RedisError, OSError, ValueError, TypeError) as error:
        where = settings.redis_address()
        raise UserError(
            f"cannot use Redis at {where} ({type(error).__name__}): check DEIXIS_REDIS_URL"
        ) from None


async def responds(redis: Redis) -> bool:
    """To a script, which unlike a ping also waits while writes are paused."""
    try:
        return bool(await run_all(redis, [("EVAL", "return 1", 0)]))
    except (RedisError, OSError):
        return False


async def load_scripts(redis: Redis, scripts: Sequence[str], **constants: object) -> dict[str, Command]:
    """How to call each."""
    hashes = await run_all(redis, [("SCRIPT", "LOAD", script % constants) for script in scripts])
    return {script: ("EVALSHA", name) for script, name in zip(scripts, hashes, strict=True)}


async def run_all(redis: Redis, commands: Sequence[Command]) -> list[Any]:
    """Each command's reply. It raises the first error.

    redis-py's pipeline takes several times as long, mostly to start a timer for every reply, and its errors
    quote the command, and so a user's text.
    """
    replies: list[Any] = []
    connection = await redis.connection_pool.get_connection()  # type: ignore[no-untyped-call]
    try:
        parts = [commands[start : start + _TOGETHER] for start in range(0, len(commands), _TOGETHER)]
        for part in parts:
            await connection.send_packed_command(b"".join(map(_pack, part)))
        for part in parts:
            async with asyncio.timeout(_TIMEOUT):
                replies += [await connection.read_response(timeout=math.inf) for _ in part]
    except BaseException:
        await connection.disconnect(nowait=True)  # Or its unread replies would answer other commands.
        raise
    finally:
        await redis.connection_pool.release(connection)
    return replies
