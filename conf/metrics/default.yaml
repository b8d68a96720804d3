names:
  - ll_kde
  - ll_exact
  - sqrt_pehe
  - iou
  - coverage
  - width
  - crps
  - ate_error
  - decision_accuracy
  - published_ll
  - published_sqrt_pehe
  - published_iou
draws: 500
truncations: []
