#!/bin/bash
# One task for each of 16 + 16 members. When all have ended, run the same command without --member.
#SBATCH --array=0-31
#SBATCH --gpus=1
#SBATCH --time=24:00:00
#SBATCH --requeue

mmnmt experiment --config experiments/paper --corpus.folder my-text --out run --member "$SLURM_ARRAY_TASK_ID"
