defaults:
  - override /family@_global_.family: general

_target_: noflite.datasets.varied_sim.VariedSim
