#!/bin/bash
# One task for each of 16 + 16 members. When all have ended, run the same command without --member.
#SBATCH --array=0-31
#SBATCH --gpus=1
#SBATCH --cpus-per-task=4
#SBATCH --mem=16G
#SBATCH --time=24:00:00
#SBATCH --signal=B:USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append

# Near the time limit the member saves, and this task alone is requeued.
trap 'kill -TERM $!; wait; scontrol requeue "${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID"' USR1

mmnmt experiment --config experiments/paper --corpus.folder my-text --out run --member "$SLURM_ARRAY_TASK_ID" &
wait $! # the shell runs no trap while a command is in the foreground
