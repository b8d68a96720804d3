"""The methods that NOFLITE and INFs are compared with. Each has a module of its own, and is an `Estimator`.

- For each row's effect: `bart`, `bcf`, `causal_forest`, `ccn`, `cevae`, `cmgp`, `constant` and `ganite`.
- For the population's distributions: `cnf`, `cnf_ts`, `dkme`, `kde`, `mdn` and `tarnet`.

The other modules hold what several of them share. To write your own model, start from `constant`, or from `ccn` if it
is a neural network.

Examples
--------
>>> import numpy as np
>>> from noflite.baselines.cmgp import CMGP
>>> rng = np.random.default_rng(0)
>>> X = rng.normal(size=(200, 2))
>>> t = rng.random(200) < 0.5
>>> y = X[:, 0] + t * (2 + X[:, 1]) + 0.1 * rng.normal(size=200)
>>> CMGP().fit(X, y, treatment=t).effect([[0, -1], [0, 1]]).round().tolist()
[1.0, 3.0]
"""
