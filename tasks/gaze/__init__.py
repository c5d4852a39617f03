"""Anticipating gaze: the task of `gazecast train`."""
