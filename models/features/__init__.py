"""Requests as the network's arrays."""
