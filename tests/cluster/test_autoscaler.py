"""Ray's real autoscaler, whose fake provider starts nodes with logical GPUs on this machine."""

import numpy as np
import pytest
import yaml

import gazecast
from gazecast.core.runs import Run
from gazecast.data.splits import TEST, Split
from gazecast.data.store import Store
from tasks.activity.recognition import Recogniser
from tests import tiny
from tests.cluster.nodes import empty_cluster, free_port
from tests.tasks.pretrained import save_backbone

pytestmark = [pytest.mark.ray, pytest.mark.slow]

COMMANDS = ("initialization", "setup", "head_setup", "worker_setup", "head_start_ray", "worker_start_ray")
GPU_NODE = {"resources": {"CPU": 1, "GPU": 1, "object_store_memory": 10**8}, "node_config": {}, "max_workers": 2}
CONFIG = {
    "cluster_name": "fake",
    "max_workers": 2,
    "provider": {
        "type": "fake_multinode",
        **dict.fromkeys(("use_node_id_as_ip", "disable_node_updaters", "disable_launch_config_check"), True),
    },
    "available_node_types": {"ray.head.default": {"resources": {"CPU": 0}, "node_config": {}}, "gpu": GPU_NODE},
    "head_node_type": "ray.head.default",
    "idle_timeout_minutes": 10,
    **{key: {} for key in ("auth", "docker", "file_mounts")},
    **{f"{kind}_commands": [] for kind in COMMANDS},
    "cluster_synced_files": [],
}


def test_activity_grows_gpus_from_none_and_encodes_a_read_only_store_on_them(bare_python, s3, scene, tmp_path):
    try:
        port = free_port(6379)
    except OSError:
        pytest.skip("the fake provider needs Ray's default port, which is taken")
    store = Store.open(gazecast.prepare(scene, "s3://lab/frozen", size=96))
    s3.read_only.append("/lab/frozen")
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(CONFIG))
    backbone = save_backbone(tmp_path / "backbone")
    settings = {"activity.backbone": backbone, "activity.gaze": "none", "train.steps": 4, "train.batch_size": 4}
    fake = {"RAY_FAKE_CLUSTER": "1", "AUTOSCALER_UPDATE_INTERVAL_S": "1", "RAY_enable_autoscaler_v2": "0"}
    with empty_cluster(bare_python, **fake) as cluster:
        cluster.add_head(f"--autoscaling-config={tmp_path / 'config.yaml'}", port=port)
        arguments = "--data", store.folder, "--out", "s3://lab/activity", "--workers", 2
        output = cluster.run("tasks.activity", *arguments, *tiny.flags(settings))
    assert "asking for one" in output and "Encoding the image features of 8 recordings" in output
    assert "Training on 2 workers, with a GPU each" in output and "so it works on a CPU" in output

    run = Run("s3://lab/activity")
    assert sum("tokens" in name for name in run.folder.names("caches")) == 8
    saved = run.child("none").load_tensors("probabilities.safetensors")
    tested = store.subset([shard for shard in store.shards if shard.name in run.child("none").description["tested"]])
    here = Recogniser(run.child("none"), Split.from_roles(tested, np.full(tested.steps, TEST)), tiny.ALONE)
    np.testing.assert_allclose(saved["steps/0"], here.recognise("test")[0].probabilities, atol=1e-3)
