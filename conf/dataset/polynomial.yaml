_target_: noflite.datasets.polynomial.Polynomial
b: 3.0
rows: 1000
