"""Talking to Kafka: topics, reading logs and writing batches. It knows nothing of the join or the model."""
