apiVersion: v2
name: deixis
description: Screen-aware intents and slots for a voice assistant's Kafka traffic
version: 0.1.0
appVersion: 0.7.0  # The image's default tag. A test keeps it the same as pyproject.toml's.
kubeVersion: ">=1.27.0-0"
