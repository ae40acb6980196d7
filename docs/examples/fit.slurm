#!/bin/bash
# One model on 2 nodes of 4 GPUs. Near the time limit it saves and requeues itself, and then it carries on.
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=4
#SBATCH --mem=32G
#SBATCH --time=24:00:00
#SBATCH --signal=B:USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append

# By itself SLURM requeues only after preemption or a node's failure.
trap 'scancel --signal=TERM "$SLURM_JOB_ID"; wait; scontrol requeue "$SLURM_JOB_ID"' USR1

# 8 devices of 8 sentences make the paper's updates of 64.
srun --kill-on-bad-exit=1 --cpus-per-task="$SLURM_CPUS_PER_TASK" \
    mmnmt fit --config paper --config multi_gpu --trainer.num_nodes 2 --trainer.devices 4 \
    --data.dir corpus --data.batch_size 8 --seed_everything 1 \
    --trainer.default_root_dir run/l2r-1 --ckpt_path last &
wait $! # the shell runs no trap while a command is in the foreground
