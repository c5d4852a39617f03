"""The simulated demo scene."""
