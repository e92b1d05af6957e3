"""`deixis bench`: how fast a worker is on this machine, with its answers checked."""
