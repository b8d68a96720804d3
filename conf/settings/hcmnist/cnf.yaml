hidden: 30
bins: 5
noise_y: 0.01
lr: 0.005
batch_size: 32
steps: 15000
