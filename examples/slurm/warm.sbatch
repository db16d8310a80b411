#!/bin/sh
#SBATCH --job-name=warm-up
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --mem=32G
#SBATCH --time=1:00:00

# The nodes divide the work. The pin lasts while the GPU job queues.
exec srun --cpus-per-task="$SLURM_CPUS_PER_TASK" kerncache warm --pin 48h "$1"
