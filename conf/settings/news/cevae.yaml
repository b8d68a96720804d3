l2: 5.0e-3
steps: 1000
