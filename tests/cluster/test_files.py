import json
import tomllib
from importlib.resources import files
from pathlib import Path

import jsonschema
import yaml

PROJECT = Path(__file__).parents[2]


def load(name):
    return yaml.safe_load((PROJECT / "cluster" / name).read_text())


def test_the_autoscaler_config_follows_rays_schema():
    schema = json.loads((files("ray") / "autoscaler/ray-schema.json").read_text())
    assert list(jsonschema.Draft7Validator(schema).iter_errors(load("autoscaler.yaml"))) == []


def test_the_runtime_environment_installs_the_projects_dependencies(monkeypatch):
    from ray.runtime_env import RuntimeEnv

    monkeypatch.chdir(PROJECT)
    packages = RuntimeEnv(**load("runtime-env.yaml")).pip_config()["packages"]
    wanted = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert {line for line in wanted if not line.startswith("ray")} <= set(packages)


def test_the_files_for_gpu_clusters_ask_for_gpus():
    pods = load("rayjob.yaml")["spec"]
    assert yaml.safe_load(pods["runtimeEnvYAML"])["env_vars"]["GAZECAST_DEVICE"] == "cuda"
    assert pods["rayClusterSpec"]["authOptions"] == {"mode": "token"}
    assert "--env GAZECAST_DEVICE=cuda" in load("autoscaler.yaml")["docker"]["run_options"]
