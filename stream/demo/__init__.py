"""`make demo`: the real worker on in-process servers. Needs the `demo` extra."""
