"""Running a command that uses Kafka, so that a failure ends it with a plain message."""

import asyncio
from collections.abc import Coroutine
from typing import Any

from aiokafka.errors import KafkaError

from models.errors import UserError
from stream.kafka.connection import explain


def run[Result](work: Coroutine[Any, Any, Result]) -> Result:
    try:
        return asyncio.run(work)
    except (KafkaError, TimeoutError) as error:
        raise UserError(explain(error)) from None
