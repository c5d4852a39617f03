"""Networks that turn frames or clips into features."""
