"""Saliency models of single frames, as baselines and cues."""
