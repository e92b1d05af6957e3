"""Sampling, live F1 and drift. Nothing here has a clock, or knows of Kafka or Redis."""
