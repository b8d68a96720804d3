lr: 1.0e-4
encoder_lr: 1.0e-4
standardize: true
