#!/bin/bash
# One model on 2 nodes of 4 GPUs. Submit it again, or let SLURM requeue it, and it carries on.
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --time=24:00:00
#SBATCH --signal=TERM@120
#SBATCH --requeue

# 8 devices of 8 sentences make the paper's updates of 64.
srun mmnmt fit --config paper --config multi_gpu --trainer.num_nodes 2 --trainer.devices 4 \
    --data.dir corpus --data.batch_size 8 --seed_everything 1 \
    --trainer.default_root_dir run/l2r-1 --ckpt_path last
