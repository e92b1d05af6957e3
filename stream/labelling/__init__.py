"""Samples out to labellers, and labels back in."""
