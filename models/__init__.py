"""The network, its training and its serving. Knows nothing of Kafka, Redis or Faust."""
