# An AWS cluster that grows from no GPUs to eight. From the repository's root:
#   make wheel && ray up cluster/autoscaler.yaml && ray dashboard cluster/autoscaler.yaml
# First replace the words in capitals:
#   IMAGE_ID      an Ubuntu image of your region with Docker and NVIDIA's driver 580 or later, such as the current
#                 "Deep Learning Base OSS Nvidia Driver GPU AMI". Ray's default has too old a driver.
#   NODE_PROFILE  an instance profile that may list and read the store, and list, read, write and delete the runs
#   HEAD_PROFILE  one that may also manage EC2 instances, and has iam:PassRole for NODE_PROFILE's role
cluster_name: gazecast
max_workers: 8
idle_timeout_minutes: 10

provider:
  type: aws
  region: us-west-2
auth:
  ssh_user: ubuntu

docker:
  image: rayproject/ray:2.61.0-py311-gpu
  container_name: gazecast
  run_options:
    - --ulimit nofile=65536:65536
    - --env GAZECAST_DEVICE=cuda  # jobs wait for GPUs, and never take CPUs instead
    - --env RAY_JOB_STOP_WAIT_TIME_S=300  # `ray job stop` leaves time for a checkpoint

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}  # the head only coordinates
    node_config:
      InstanceType: m6i.2xlarge
      ImageId: &image IMAGE_ID
      IamInstanceProfile: {Name: HEAD_PROFILE}
      BlockDeviceMappings: &disk
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 200, VolumeType: gp3}
  gpu:
    min_workers: 0
    max_workers: 8
    resources: {}
    node_config:
      InstanceType: g6.2xlarge
      ImageId: *image
      IamInstanceProfile: {Name: NODE_PROFILE}
      BlockDeviceMappings: *disk

file_mounts:
  ~/wheel: dist
setup_commands:
  - pip install ~/wheel/gazecast-*.whl "pandas>=2.2.3"

head_start_ray_commands:
  - ray stop
  - ray start --head --port=6379 --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379
