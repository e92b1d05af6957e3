"""W3C Trace Context, passed on from an utterance to its answer."""

import re
from collections.abc import Sequence

Header = tuple[str, bytes | None]

# Each part is hexadecimal and no id is all zeros. A later version may add parts.
_PARENT = re.compile(
    rb"(?!ff)(?:00|(?!00)(?P<later>[0-9a-f]{2}))-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}"
    rb"(?(later)(?:-[0-9a-f-]{0,256})?)"
)
_STATE = re.compile(rb"[ -~]{1,512}")


def trace_headers(headers: Sequence[Header]) -> list[Header]:
    """A `traceparent` that is valid, and with it any `tracestate`. As in Kafka's clients, the last counts."""
    named = dict(headers)
    if not _PARENT.fullmatch(parent := named.get("traceparent") or b""):
        return []
    has_state = _STATE.fullmatch(state := named.get("tracestate") or b"")
    return [("traceparent", parent), ("tracestate", state)] if has_state else [("traceparent", parent)]
