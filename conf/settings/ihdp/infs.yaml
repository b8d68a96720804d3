noise_y: 0.0
lr: 0.005
batch_size: 32
