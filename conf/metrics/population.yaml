# Scores any model on its interventional distributions alone: those of Y(0) and Y(1) over the population.
defaults:
  - default
  - _self_

names:
  - log_prob_in_0
  - log_prob_in_1
  - log_prob_out_0
  - log_prob_out_1
  - wasserstein_in_0
  - wasserstein_in_1
  - wasserstein_out_0
  - wasserstein_out_1
  - average_effect
