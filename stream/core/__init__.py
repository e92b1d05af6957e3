"""Decoding, the join and routing. No I/O and no clock: values go in and values come out."""
