beta: 1.0e-4
lr: 1.0e-3
encoder_lr: 1.0e-5
critic_lr: 5.0e-4
tiny_start: false
steps: 10000
truncation: 0.002
