"""The training loop and the life of a run, for any task."""
