#!/bin/bash
# One run across as many time limits as it needs: sbatch slurm.sh RUN MODEL [options of mcmc run]
#SBATCH --job-name=mcmc
#SBATCH --cpus-per-task=4
#SBATCH --time=12:00:00
#SBATCH --signal=B:USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append

run=$1
shift
if mcmc status "$run" >/dev/null 2>&1; then
    mcmc resume "$run" &
else
    mcmc run "$@" --out "$run" &
fi
coordinator=$!

checkpoint_and_requeue() {
    kill -TERM "$coordinator"
    wait "$coordinator"
    scontrol requeue "$SLURM_JOB_ID"
    exit
}
trap checkpoint_and_requeue USR1
wait "$coordinator"
