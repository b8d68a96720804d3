# @package _global_
# Tunes NOFLITE with Optuna over a space that spans the paper's settings for IHDP, EDU and News:
#   pip install hydra-optuna-sweeper && noflite run -m experiment=search dataset=ihdp replications=10
# conf/sweeps/noflite.yaml is the same space for W&B.
defaults:
  - override /hydra/sweeper: optuna

stage: tune

model:
  compile: false # nearly every trial has a new shape

hydra:
  sweeper:
    direction: maximize
    n_trials: 50
    n_jobs: 1
    sampler:
      seed: 0
    params:
      model.hidden: choice(16, 25, 32)
      model.balancer_layers: choice(1, 2, 3)
      model.encoder_layers: choice(0, 1, 2, 3)
      model.prior_layers: choice(2, 3)
      model.flow_layers: choice(0, 1, 2, 4)
      model.flow_units: choice(2, 4)
      model.conditioner_layers: choice(1, 2)
      model.conditioner_width: choice(16, 32)
      model.mmd: choice(0.01, 0.1, 1.0)
      model.l1: choice(0.0, 0.0005, 0.001)
      model.l2: choice(0.0005, 0.001, 0.005)
      model.noise_x: choice(0.0, 0.5, 1.0)
      model.noise_y: choice(0.1, 0.25, 0.5)
      model.lr: choice(0.0005, 0.001)
      model.batch_size: choice(128, 256, 512)
      model.steps: choice(5000, 10000)
