ridge: 1.0e-3
