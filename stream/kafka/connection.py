"""How every client reaches the brokers, and why one could not."""

import asyncio
import ssl
from typing import Any

from aiokafka import errors
from aiokafka.conn import create_conn
from aiokafka.protocol.metadata import MetadataRequest

from models.errors import UserError
from stream import tls
from stream.addresses import Server
from stream.settings import Settings

REFUSALS = errors.GroupAuthorizationFailedError, errors.TopicAuthorizationFailedError
_PREFIX = "DEIXIS_KAFKA"
_DIAGNOSE_WITHIN = 3.0


def client_options(settings: Settings) -> dict[str, Any]:
    return {
        "bootstrap_servers": list(map(str, settings.brokers())),
        "client_id": "deixis",
        "connections_max_idle_ms": 60_000,  # Before a firewall could drop one unannounced.
        **security(settings),
    }


def security(settings: Settings) -> dict[str, Any]:
    files = settings.kafka_ca_file, settings.kafka_cert_file, settings.kafka_key_file
    username, password = settings.kafka_username, settings.kafka_password
    has_tls = any((*files, username)) if settings.kafka_tls is None else settings.kafka_tls
    if bool(username) != bool(password):
        raise UserError(f"set both {_PREFIX}_USERNAME and {_PREFIX}_PASSWORD, or neither")
    if not has_tls and any(files):
        raise UserError(
            f"{_PREFIX}_TLS is false, so the certificate files would not be used: unset it or them"
        )
    if not has_tls and password and not settings.allow_clear_passwords:
        raise UserError(
            f"with {_PREFIX}_TLS false the password is not protected: "
            "use TLS, or set DEIXIS_ALLOW_CLEAR_PASSWORDS=true"
        )
    options: dict[str, Any] = {
        "security_protocol": ("SASL_" if username else "") + ("SSL" if has_tls else "PLAINTEXT"),
        "ssl_context": tls.context(_PREFIX, *files, settings.kafka_key_password) if has_tls else None,
    }
    if username:
        options["sasl_mechanism"] = settings.kafka_sasl_mechanism
        options |= {"sasl_plain_username": username, "sasl_plain_password": password}
    return options


def explain(error: Exception) -> str:
    if isinstance(error, REFUSALS):
        what = (
            "the consumer group" if isinstance(error, errors.GroupAuthorizationFailedError) else "the topic"
        )
        names = [name for arg in error.args for name in (sorted(arg) if isinstance(arg, set) else [arg])]
        return f"Kafka does not let this user read {what} {', '.join(names)}: see docs/security.md"
    return f"Kafka failed ({type(error).__name__}): nothing is lost, so try again"


async def diagnose(settings: Settings, servers: list[Server]) -> str | None:
    """What stands between this client and a broker, if anything. aiokafka's clients only log that."""
    faults = await asyncio.gather(*(_fault(security(settings), server) for server in servers))
    return next((f"Kafka at {s}: {fault}" for s, fault in zip(servers, faults, strict=True) if fault), None)


async def _fault(options: dict[str, Any], server: Server) -> str | None:
    try:
        async with asyncio.timeout(_DIAGNOSE_WITHIN):
            connection = await create_conn(*server, **options)
            try:
                await connection.send(MetadataRequest([]))  # A broker that wants SASL answers the rest.
            finally:
                connection.close()
    except errors.UnsupportedSaslMechanismError:
        return f"it does not offer {options['sasl_mechanism']}: set {_PREFIX}_SASL_MECHANISM"
    except errors.IllegalSaslStateError:
        return f"this port takes no password: use the one for SASL, or unset {_PREFIX}_USERNAME"
    except errors.SaslAuthenticationFailed:
        return f"it refuses the user name or password: check them, and {_PREFIX}_SASL_MECHANISM"
    except (errors.KafkaError, ssl.SSLError, ConnectionResetError) as error:
        return tls.distrust(error, _PREFIX) or f"it broke off. {_likely_cause(options)}"
    except OSError as error:
        return f"it does not answer ({type(error).__name__}): check DEIXIS_BROKER and advertised.listeners"
    return None


def _likely_cause(options: dict[str, Any]) -> str:
    """A broker gives no reason for these."""
    if not options["ssl_context"]:
        return f"If that port has TLS, set {_PREFIX}_TLS=true; if it has SASL, {_PREFIX}_USERNAME"
    sasl = "" if "sasl_mechanism" in options else f" or a password ({_PREFIX}_USERNAME)"
    return (
        f"That port may have no TLS, or want a client certificate that it trusts ({_PREFIX}_CERT_FILE){sasl}"
    )
