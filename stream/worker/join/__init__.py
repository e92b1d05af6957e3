"""The join, on Kafka and Redis. Its rules are in `stream.core`."""
