"""Where Kafka and Redis are. No message quotes an address as it was given: it may hold a password."""

import re
from typing import NamedTuple
from urllib.parse import urlsplit

from models.errors import UserError

_SERVER = re.compile(r"(?:\[([0-9a-fA-F:]+)\]|([\w.-]+))(?::(\d{1,5}))?")
_REDIS = re.compile(
    r"(?P<scheme>rediss?)(?:\+(?P<kind>sentinel|cluster))?://(?P<user>[^/?#]*@)?(?P<servers>[^/?#@]+)"
    r"(?(kind)(?:/(?P<service>[\w.-]+))?)(?P<rest>/?\d*(?:\?[^#@]*)?)",
    re.IGNORECASE,
)
_REDIS_FORMS = (
    "DEIXIS_REDIS_URL must be redis://host:port/db, redis+sentinel://host:port,host:port/service or "
    "redis+cluster://host:port,host:port; the same with rediss for TLS; or unix:///path"
)


class Server(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


class RedisAddress(NamedTuple):
    kind: str  # server, socket, sentinel or cluster.
    servers: list[Server]
    url: str  # As redis-py reads it, for the first server.
    service: str = ""  # The name that the sentinels know the primary by.

    def __str__(self) -> str:
        return ", ".join(map(str, self.servers)) or urlsplit(self.url).path

    @property
    def has_tls(self) -> bool:
        return self.url.startswith("rediss")


def parse_brokers(text: str) -> list[Server]:
    parts = [part.strip().removeprefix("kafka://").removesuffix("/") for part in re.split("[;,]", text)]
    if not (servers := _servers(parts, 9092)):
        raise UserError(
            "DEIXIS_BROKER must be kafka://host:port, or several of them with ; between. "
            "TLS and passwords have DEIXIS_KAFKA_ settings of their own"
        )
    return servers


def parse_redis(text: str) -> RedisAddress:
    if re.fullmatch(r"unix://([^/\[\]]*@)?/[^@]+", text):
        return RedisAddress("socket", [], text)
    if not (url := _REDIS.fullmatch(text)):
        raise UserError(_REDIS_FORMS)
    kind, service = (url["kind"] or "server").lower(), url["service"] or ""
    servers = _servers(url["servers"].split(","), 26379 if kind == "sentinel" else 6379)
    is_whole = {"server": len(servers) == 1, "sentinel": service, "cluster": service in ("", "0")}
    if not servers or not is_whole[kind]:
        raise UserError(_REDIS_FORMS)
    first = f"{url['scheme'].lower()}://{url['user'] or ''}{servers[0]}{url['rest']}"
    return RedisAddress(kind, servers, first, service)


def _servers(texts: list[str], usual_port: int) -> list[Server]:
    """None at all if any is malformed."""
    found = filter(None, map(_SERVER.fullmatch, texts))
    servers = [Server(each[1] or each[2], int(each[3] or usual_port)) for each in found]
    return servers if len(servers) == len(texts) and all(s.port < 1 << 16 for s in servers) else []
