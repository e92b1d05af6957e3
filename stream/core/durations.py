"""In milliseconds."""

MINUTE, HOUR, DAY = 60_000, 3_600_000, 86_400_000
END_OF_TIME = 10**14  # Since 1970. A later time is in a finer unit.
