components: 20
noise_r: 0.1
noise_y: 0.0
lr: 0.001
batch_size: 32
