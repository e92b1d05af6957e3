"""The stream processor: `core` decides, `kafka` and `redis` carry, and `app` holds the Faust agents."""
