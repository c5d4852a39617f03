"""The simulated demo scene."""

DEMO_NOTE = "This is the simulated demo scene, not a recording of people."
