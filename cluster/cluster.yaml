# Worker jobs for:  distml train lmnn train.h5 -o model.h5 --cluster cluster.yaml
# Run that from a folder that the compute nodes share. An empty account, partition or walltime
# takes the site's default.

system: slurm        # or pbs, sge, lsf
account:
partition:           # the queue

jobs: 4              # a job that ends is replaced
cores: 8             # of each job, with one worker a core
memory: 16GB         # of each job
walltime: 04:00:00

# interface: ib0                # the network to use, if not that of this host's name
# log-directory: worker-logs    # keep the workers' logs

# Any other option of a dask-jobqueue job can follow. These two go into the script as written:
# job-extra-directives: [--constraint=zen4]
# job-script-prologue: [module load python]
