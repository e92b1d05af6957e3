"""Prompts and earlier turns as context. A sentence here is either a prompt or an utterance."""
