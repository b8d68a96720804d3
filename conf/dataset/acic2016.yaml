defaults:
  - override /family@_global_.family: general

_target_: noflite.datasets.acic2016.ACIC2016
instances: 1 # up to 100 with the organisers' full archive
