"""Whether Redis will do for a worker, and if not, what to change."""

from contextlib import aclosing
from typing import Any

from redis import exceptions
from redis.asyncio import RedisCluster
from redis.asyncio.sentinel import MasterNotFoundError

from models.errors import UserError
from stream import tls
from stream.addresses import RedisAddress
from stream.redis import scripts as lua
from stream.redis.board import PROGRESS_TTL
from stream.redis.client import FAILURES, load_scripts, run_all
from stream.redis.connection import PREFIX, Client, connect
from stream.redis.shards import Shards
from stream.settings import Settings


async def require_redis(settings: Settings) -> list[str]:
    """Raises UserError if a worker could not use it. Gives what is only unwise."""
    address = settings.redis_address()
    try:
        async with aclosing(connect(settings)) as redis:
            scripts = await load_scripts(redis, [lua.REHEARSE])
            await run_all(redis, [(*scripts[lua.REHEARSE], 1, settings.qualified("check.v1"))])
            await Shards(redis, settings, PROGRESS_TTL).fingerprint()
            servers = await info(redis)
            is_sharded = address.kind != "cluster" and any(
                server.get("cluster_enabled") for server in servers
            )
            is_sharded = is_sharded and len((await run_all(redis, [("CLUSTER", "SLOTS")]))[0]) > 1
    except (*FAILURES, TypeError) as error:
        raise refusal(settings, error) from None
    if is_sharded:
        raise UserError(f"Redis at {address} is a cluster: begin {PREFIX}_URL with redis+cluster")
    if not servers:
        return ["Redis does not let this user run INFO, so evictions go unnoticed: allow +info"]
    if any(server.get("maxmemory") and server.get("maxmemory_policy") != "noeviction" for server in servers):
        return ["Redis may evict keys, which degrades answers: set maxmemory-policy noeviction"]
    return []


async def info(redis: Client) -> list[dict[str, Any]]:
    """Each primary's. There is none where the server or its user does not allow it."""
    try:
        if isinstance(redis, RedisCluster):
            return [await redis.info(target_nodes=node) for node in redis.get_primaries()]
        return [await redis.info()]
    except exceptions.ResponseError:
        return []


def refusal(settings: Settings, error: BaseException) -> UserError:
    address = settings.redis_address()
    return UserError(f"cannot use Redis at {address}: {_remedy(error, address, settings)}")


def _remedy(error: BaseException, address: RedisAddress, settings: Settings) -> str:
    if distrust := tls.distrust(error, PREFIX):
        return distrust
    if isinstance(error, exceptions.RedisClusterException):
        error = error.__cause__ or error
    said = str(error).lower()
    if isinstance(error, MasterNotFoundError):
        return (
            f"no sentinel names a primary for {address.service!r}: check that name, TLS, "
            f"and {PREFIX}_SENTINEL_PASSWORD"
        )
    if isinstance(error, exceptions.AuthenticationError):
        return f"it wants another user name or password: set {PREFIX}_USERNAME and {PREFIX}_PASSWORD"
    if isinstance(error, exceptions.NoPermissionError) or "the user executing" in said or "acl" in said:
        keys = settings.qualified("*")
        return f"this user lacks a permission: it needs ~{keys} and the commands in docs/security.md"
    if isinstance(error, exceptions.MovedError):
        return f"it is a cluster: begin {PREFIX}_URL with redis+cluster"
    if "cluster mode is not enabled" in said:
        return f"it is not a cluster, or this user may not run CLUSTER SLOTS: check {PREFIX}_URL"
    if isinstance(error, exceptions.ReadOnlyError) or "read only" in said or "read-only" in said:
        return f"it is a replica: point {PREFIX}_URL at the primary"
    if isinstance(error, TypeError):
        return f"{PREFIX}_URL has an unknown option"
    more = (
        f"whether it has TLS and wants {PREFIX}_CERT_FILE"
        if address.has_tls
        else "whether it has TLS (rediss)"
    )
    return f"it does not answer ({type(error).__name__}): check {PREFIX}_URL, and {more}"
