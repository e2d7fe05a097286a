"""Runs two Ray nodes on loopback and prints their address. Stops when standard input closes."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[2]))
from beliefrl.training.trainers.ray_cluster import import_ray, without_api_server

import_ray("local")
from ray.cluster_utils import Cluster  # noqa: E402

node = {"num_cpus": 1, "node_ip_address": "127.0.0.1", "object_store_memory": 100 * 2**20}
with without_api_server():
    cluster = Cluster(initialize_head=True, head_node_args={**node, "include_dashboard": False})
    cluster.add_node(**node)
print(cluster.address, flush=True)
sys.stdin.read()
cluster.shutdown()
