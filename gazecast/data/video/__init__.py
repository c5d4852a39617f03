"""Decoding and writing video."""
