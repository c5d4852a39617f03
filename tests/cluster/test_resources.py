from types import SimpleNamespace

import pytest

from gazecast import ray_cluster
from gazecast.errors import GazecastError


def test_a_cluster_that_can_grow_says_what_it_waits_for(monkeypatch):
    ray, messages = SimpleNamespace(cluster_resources=lambda: {"GPU": 1}, available_resources=lambda: {"GPU": 1}), []
    monkeypatch.setattr(ray_cluster, "_autoscaling_limit", lambda ray, resource: 4)
    monkeypatch.setattr(ray_cluster.log, "info", lambda text, *values: messages.append(text % values))
    ray_cluster.require_resources(ray, "GPU", 4)
    assert messages == ["Waiting for the autoscaler to add 3 GPUs to the cluster's 1"]
    with pytest.raises(GazecastError, match="5 workers need 5 GPUs, and the cluster can give 4"):
        ray_cluster.require_resources(ray, "GPU", 5)
