"""Join the head at 127.0.0.1:PORT as a node with CPUS. `ray start` does so only with Ray open to the network."""

import signal
import sys

from ray._private.node import Node
from ray._private.parameter import RayParams

settings = RayParams(
    gcs_address=f"127.0.0.1:{sys.argv[1]}",
    node_ip_address="127.0.0.1",
    num_cpus=int(sys.argv[2]),
    object_store_memory=100_000_000,
    node_manager_port=0,
    include_log_monitor=False,
    min_worker_port=0,
    max_worker_port=0,
    dashboard_agent_listen_port=0,
)
node = Node(settings, head=False, shutdown_at_exit=True, spawn_reaper=False)
print("Ray runtime started")
signal.pause()
