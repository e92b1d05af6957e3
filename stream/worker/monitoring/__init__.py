"""What follows behind the answers: sampling, a shadow model and the monitor."""
