"""Connecting to one Redis server, to the primary that sentinels name, or to a cluster."""

import ipaddress
from contextlib import suppress
from typing import Any

from redis.asyncio import ConnectionPool, Redis, RedisCluster
from redis.asyncio.cluster import ClusterNode
from redis.asyncio.connection import parse_url
from redis.asyncio.retry import Retry
from redis.asyncio.sentinel import Sentinel
from redis.backoff import NoBackoff

from models.errors import UserError
from stream import tls
from stream.addresses import RedisAddress
from stream.settings import Settings

Client = Redis | RedisCluster

TIMEOUT = 2.0
PREFIX = "DEIXIS_REDIS"


def connect(settings: Settings) -> Client:
    """Nothing is retried unseen: after any failure the caller attaches again."""
    address = settings.redis_address()
    options = _options(settings, address)
    if address.kind in ("server", "socket"):
        return Redis.from_pool(ConnectionPool(**options))
    options = {
        name: each for name, each in options.items() if name not in ("host", "port", "connection_class")
    }
    options["ssl"] = address.has_tls
    if address.kind == "cluster":
        nodes = [ClusterNode(*server) for server in address.servers]
        # The names that were given are kept: every node may come back at a new address.
        return RedisCluster(startup_nodes=nodes, dynamic_startup_nodes=False, **options)
    own = {"username": settings.redis_sentinel_username, "password": settings.redis_sentinel_password}
    for_sentinels = {**options, "db": 0, **{name: each or None for name, each in own.items()}}
    primary: Redis = Sentinel(address.servers, sentinel_kwargs=for_sentinels, **options).master_for(
        address.service
    )
    return primary


def _options(settings: Settings, address: RedisAddress) -> dict[str, Any]:
    try:
        options: dict[str, Any] = dict(parse_url(address.url))
    except ValueError:
        raise UserError(f"{PREFIX}_URL has an option or a password that cannot be read") from None
    if options.get("ssl_cert_reqs", "required") != "required" or not options.get("ssl_check_hostname", True):
        raise UserError(
            f"certificates are always verified: drop that from {PREFIX}_URL and set {PREFIX}_CA_FILE"
        )
    files = {
        "ssl_ca_certs": settings.redis_ca_file,
        "ssl_certfile": settings.redis_cert_file,
        "ssl_keyfile": settings.redis_key_file,
    }
    if any(files.values()):
        if not address.has_tls:
            raise UserError(
                f"the certificate files would not be used: begin {PREFIX}_URL with rediss, for TLS"
            )
        tls.context(PREFIX, *files.values())  # redis-py makes its own, but names no file when it fails.
    given = {"username": settings.redis_username, "password": settings.redis_password, **files}
    options |= {name: value for name, value in given.items() if value}
    has_password = options.get("password") or settings.redis_sentinel_password
    if has_password and not (
        address.has_tls or _is_on_this_machine(address) or settings.allow_clear_passwords
    ):
        raise UserError(
            f"the password for Redis would go in clear: begin {PREFIX}_URL with rediss, for TLS, "
            "or set DEIXIS_ALLOW_CLEAR_PASSWORDS=true"
        )
    patience = {"socket_timeout": TIMEOUT, "socket_connect_timeout": TIMEOUT, "retry": Retry(NoBackoff(), 0)}
    return patience | options


def _is_on_this_machine(address: RedisAddress) -> bool:
    """Sentinels and a cluster may send a client anywhere."""
    if address.kind != "server":
        return address.kind == "socket"
    with suppress(ValueError):
        return ipaddress.ip_address(address.servers[0].host).is_loopback
    return address.servers[0].host == "localhost"
