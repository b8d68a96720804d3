defaults:
  - _self_
  - optional family: general # a data set names its family, which picks the model's settings under settings/
  - dataset: ihdp
  - model: noflite
  - optional settings@model: ${family}/${model}
  - metrics: default
  - wandb: disabled
  - experiment: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

replications: all # or a count, or a list such as [3,7]
seed: 0
device: auto # which is the CPU; cuda uses a GPU
n_jobs: null # the most processes to use; null is one for each core
out: runs/default
stage: test # or tune, which scores held-out training rows and never reads a test row
grid: null # such as {lr:[0.01,0.001],l2:[0,0.01]}: the model's settings, run as one stacked job
shards: 1 # the replications are dealt into so many parts,
shard: 0 # of which this job runs one

hydra:
  output_subdir: null
  run:
    dir: .
  sweep:
    dir: ${out}/sweeps
    subdir: .
  job:
    name: noflite run
