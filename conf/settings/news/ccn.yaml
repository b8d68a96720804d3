alpha: 1.0e-5
beta: 5.0e-3
lr: 1.0e-4
encoder_lr: 1.0e-4
steps: 1000
