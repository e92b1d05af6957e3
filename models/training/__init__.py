"""Training. Needs the `train` extra; serving never imports it."""
