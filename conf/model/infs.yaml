# The paper's network, with its most frequent settings. The estimator's own defaults are in infs_default.yaml.
_target_: noflite.models.infs.estimator.INFs
correction: true
bins: 20
shift: false
sparsity: 0.0
hidden: 10
noise_r: 0.1
noise_y: 0.05
optimizer: sgd
lr: 0.001
batch_size: 64
steps: 5000
compile: true
target_bins: 10
smoothing: 1.0
target_lr: 0.005
target_steps: 4000
