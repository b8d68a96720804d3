defaults:
  - override /family@_global_.family: edu

_target_: noflite.datasets.edu_sim.EDUSim
