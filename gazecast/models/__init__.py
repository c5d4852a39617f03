"""Networks and baselines. They take tensors, and know nothing of stores."""
