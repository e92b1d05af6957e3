"""The running worker: what the agents in `stream.app` do with Kafka, Redis and the model."""
