#!/bin/bash
# sbatch examples/cluster/slurm.sbatch, from a built checkout that every node sees.
#SBATCH --job-name=tutti-mnist
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --time=10

# srun hands this secret to every task. Each finds its rank, and the first node, in srun's own variables.
TUTTI_TOKEN=$(openssl rand -hex 32)
export TUTTI_TOKEN
srun node examples/dist/mnist/train.js
