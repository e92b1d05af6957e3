"""The time, as events and Kafka records give it."""

import time


def now_ms() -> int:
    return time.time_ns() // 1_000_000
