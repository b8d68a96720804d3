defaults:
  - override /family@_global_.family: ihdp

_target_: noflite.datasets.ihdp.IHDP
