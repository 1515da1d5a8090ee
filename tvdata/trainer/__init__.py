"""What is read from a running Trainer, and how its checkpoints resume."""
