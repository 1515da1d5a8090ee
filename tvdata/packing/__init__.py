"""The host's side of a batch: decode what the plan needs, and pack it into one buffer."""
