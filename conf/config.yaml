defaults:
  - _self_
  - optional family: ihdp # a data set names its family, which picks the model's settings under settings/
  - dataset: ihdp
  - model: noflite
  - optional settings@model: ${family}/${model}
  - metrics: default
  - experiment: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

replications: all # or a count, or a list such as [3,7]
seed: 0
device: auto # or cpu, or cuda
out: runs/default

hydra:
  output_subdir: null
  run:
    dir: .
  sweep:
    dir: ${out}/sweeps
    subdir: .
  job:
    name: noflite run
