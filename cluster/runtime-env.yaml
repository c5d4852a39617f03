# For nodes that have ray[default] 2.61 or later, and nothing else:
#   ray job submit --runtime-env cluster/runtime-env.yaml -- python -m platform.train --data s3://BUCKET/store ...
# Run it from the repository's root. The code is uploaded, and its dependencies are installed once on each node.
working_dir: .
excludes: [.git, .venv, docs, runs, tests]
pip: cluster/requirements.txt
config:
  setup_timeout_seconds: 1800  # the packages take several GB
env_vars:
  PYTHONUNBUFFERED: "1"
  RAY_JOB_STOP_WAIT_TIME_S: "300"  # `ray job stop` leaves time for a checkpoint
