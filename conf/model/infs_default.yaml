# INFs as Python's `INFs()` has it.
defaults:
  - infs
  - _self_

hidden: 16
bins: 8
shift: true
sparsity: 10.0
noise_r: auto
noise_y: auto
optimizer: adam
lr: 0.01
batch_size: 256
steps: 2000
