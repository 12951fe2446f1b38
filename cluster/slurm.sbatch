#!/bin/bash
# Runs a distml command, its scheduler and its workers inside one allocation:
#
#     sbatch cluster/slurm.sbatch train lmnn train.h5 -o model.h5
#
# Submit it with distml on the PATH, from a folder that the nodes share. Set the size below: the
# first task is the driver, and each other one is a worker. To name an account or a partition,
# fill it in and remove one "#".

##SBATCH --account=
##SBATCH --partition=
#SBATCH --ntasks=17
#SBATCH --cpus-per-task=1
#SBATCH --mem-per-cpu=2G
#SBATCH --time=04:00:00

#SBATCH --job-name=distml
#SBATCH --output=distml-%j.log
#SBATCH --open-mode=append
#SBATCH --signal=B:USR1@120
#SBATCH --requeue
#SBATCH --no-kill

# Without a limit, a round that is longer than the wall time would be requeued for ever.
max_requeues=20

# A requeued job keeps its number. To resume in another job, pass --checkpoint with this folder.
checkpoints=distml-$SLURM_JOB_ID.checkpoints

trap 'out_of_time=yes; kill -TERM "$driver"' USR1
trap 'kill -TERM "$driver"' TERM
DASK_DISTML__CHECKPOINT_DIR=$checkpoints distml "$@" --allocation &
driver=$!

# A signal ends `wait` early.
while kill -0 "$driver" 2>/dev/null; do wait "$driver"; done
wait "$driver"
status=$?

if ((status == 0)); then
    rm -rf "$checkpoints"
elif [[ $out_of_time ]] && ((${SLURM_RESTART_COUNT:-0} < max_requeues)); then
    echo "$(date '+%F %T') the wall time is nearly over; requeueing job $SLURM_JOB_ID"
    scontrol requeue "$SLURM_JOB_ID"
elif [[ -d $checkpoints ]]; then
    echo "$(date '+%F %T') to resume, add: --checkpoint $checkpoints"
fi
exit "$status"
