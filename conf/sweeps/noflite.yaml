# The space of experiment/search.yaml as a W&B sweep: `wandb sweep` this file, then start the agents that it names.
project: noflite # as in wandb/disabled.yaml, so that the sweep and its runs are in one project
program: noflite
method: bayes
run_cap: 50
metric:
  name: validation_ll
  goal: maximize
command:
  - ${env}
  - ${program}
  - run
  - dataset=ihdp
  - model=noflite
  - model.compile=false
  - replications=10
  - stage=tune
  - wandb=online
  - ${args_no_hyphens}
parameters:
  model.hidden:
    values: [16, 25, 32]
  model.balancer_layers:
    values: [1, 2, 3]
  model.encoder_layers:
    values: [0, 1, 2, 3]
  model.prior_layers:
    values: [2, 3]
  model.flow_layers:
    values: [0, 1, 2, 4]
  model.flow_units:
    values: [2, 4]
  model.conditioner_layers:
    values: [1, 2]
  model.conditioner_width:
    values: [16, 32]
  model.mmd:
    values: [0.01, 0.1, 1.0]
  model.l1:
    values: [0.0, 0.0005, 0.001]
  model.l2:
    values: [0.0005, 0.001, 0.005]
  model.noise_x:
    values: [0.0, 0.5, 1.0]
  model.noise_y:
    values: [0.1, 0.25, 0.5]
  model.lr:
    values: [0.0005, 0.001]
  model.batch_size:
    values: [128, 256, 512]
  model.steps:
    values: [5000, 10000]
