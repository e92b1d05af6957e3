"""Kafka, Redis, Prometheus and Faust: everything that the core is kept ignorant of."""
