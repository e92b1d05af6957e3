"""TLS for Kafka and Redis: the files that the settings name, and what a failure means."""

import functools
import ssl
from collections.abc import Iterator
from contextlib import contextmanager

from models.errors import UserError


@functools.cache
def context(
    prefix: str, ca_file: str, cert_file: str, key_file: str, key_password: str = ""
) -> ssl.SSLContext:
    """It verifies the server's certificate and its name. `prefix` begins the settings' variables."""
    if key_file and not cert_file:
        raise UserError(f"{prefix}_KEY_FILE needs {prefix}_CERT_FILE")
    with _reading(f"{prefix}_CA_FILE", "it holds no certificate in PEM"):
        made = ssl.create_default_context(cafile=ca_file or None)
    # This default refuses the home-made authorities that Kafka's own manual gives.
    made.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if cert_file:
        fault = "they are not a certificate and its key in PEM, or the key needs another password"
        with _reading(f"{prefix}_CERT_FILE and {prefix}_KEY_FILE", fault):
            made.load_cert_chain(cert_file, key_file or None, key_password)  # With None it would prompt.
    return made


def distrust(error: BaseException | None, prefix: str) -> str | None:
    """What to do, if the error came of a certificate that was not accepted."""
    while error and not isinstance(error, ssl.SSLCertVerificationError):
        error = error.__cause__ or error.__context__
    if not isinstance(error, ssl.SSLCertVerificationError):
        return None
    why = error.verify_message.rstrip(".")
    if "mismatch" in why:
        return f"its certificate is refused ({why}): connect by a name that it has"
    if "expired" in why:
        return "its certificate has expired"
    return f"its certificate is refused ({why}): set {prefix}_CA_FILE to the authority that signed it"


@contextmanager
def _reading(variables: str, fault: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        why = fault if isinstance(error, ssl.SSLError) else error.strerror
        raise UserError(f"cannot use {variables}: {why}") from None
