# One Slurm task a job. One that is pre-empted or runs out of time is queued again, and resumes from the store.
defaults:
  - submitit_slurm

timeout_min: 60
cpus_per_task: 2
mem_gb: 8
max_num_timeout: 10
