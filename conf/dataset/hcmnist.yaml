defaults:
  - override /family@_global_.family: hcmnist

_target_: noflite.datasets.hcmnist.HCMNIST
