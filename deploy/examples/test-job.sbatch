#!/bin/sh
# Tests a node before it returns: nodeward controller --slurm --test-job test-job.sbatch
# nodeward gives it the whole node with all of its GPUs. A failure fails the node.
#SBATCH --output=/tmp/nodeward-test-%j.out
exec /opt/nccl-tests/build/all_reduce_perf -b 1G -e 8G -f 2 -g "$SLURM_GPUS_ON_NODE"
