"""Answering from files, with no servers."""
