from itertools import count, islice

import torch

from gazecast.core.devices import CPU, map_in_threads


def test_threads_keep_the_order_and_take_few_calls_ahead():
    before, numbers = torch.get_num_threads(), count()
    torch.set_num_threads(2)
    try:
        results = map_in_threads(lambda number: (number, torch.is_grad_enabled()), zip(numbers), CPU)
        assert list(islice(results, 20)) == [(number, False) for number in range(20)]
        results.close()
        assert next(numbers) < 30
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(before)
