"""The stream processor: `core` decides, `worker` does the I/O, and `app` wires them up as Faust agents."""
