defaults:
  - override /family@_global_.family: general

_target_: noflite.datasets.acic2016_10.ACIC2016Ten
