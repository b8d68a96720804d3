# Scores any model on its population distributions alone.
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
