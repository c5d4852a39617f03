"""Networks that name an activity."""
