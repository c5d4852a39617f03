"""Deep Future Gaze: the published network, and a faster one of its design."""
