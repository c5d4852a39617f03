"""Settings, storage, results, the run folder and batches. It knows no model."""
