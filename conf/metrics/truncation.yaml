# Also scores each fit as if its arms had been cut at these tail probabilities, if they have a density.
defaults:
  - default
  - _self_

truncations: [0, 0.0001, 0.001, 0.01, 0.05, 0.1]
