"""`deixis simulate`: generated devices, and a labeller who knows what they meant."""
