beta: 1.0e-4
steps: 50000
critic_lr: 5.0e-4
tiny_start: false
truncation: 0.002
