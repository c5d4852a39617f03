"""Showing results: the terminal, pages, figures and overlays."""
