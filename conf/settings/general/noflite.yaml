# For data that the paper has no settings for: the defaults of the estimator itself.
balancer_layers: 1
encoder_layers: 0
flow_layers: 1
conditioner_layers: 1
mmd: 0.01
l1: auto
l2: 0.0
noise_y: 0.02
truncation: 0.0
standardize: true
lr: 0.01
anneal: true
batch_size: 256
steps: 1500
compile: false
