alpha: 1.0e-5
beta: 5.0e-3
