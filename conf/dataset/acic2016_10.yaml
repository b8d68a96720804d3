defaults:
  - override /family@_global_.family: acic

_target_: noflite.datasets.acic2016_10.ACIC2016Ten
