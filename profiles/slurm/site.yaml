# SITE SETTINGS: the one place to describe your cluster. `refusal-audit doctor` checks them.

partition: null       # of the GPU jobs; null is the cluster's default
cpu_partition: null   # of all other jobs
account: null         # set it if your cluster has accounts

# Each job's GPU count follows from these and its model's size.
gpu_type: a100        # as in `--gres gpu:a100:1`; null if your cluster names no types
gpu_memory_gb: 80     # 40 or 80
gpus_per_node: 4
cpus_per_gpu: 4

max_minutes: null     # the partitions' time limit, if it is under 8 hours
stall_seconds: 300    # an engine that makes no progress for this long fails its job
cuda_compat: null     # for a driver older than 580: the folder of NVIDIA's compatibility libraries
container: null       # the image for `--sdm apptainer`
weights: null         # a shared folder for the models; null is the Hugging Face cache
