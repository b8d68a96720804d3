defaults:
  - override /family@_global_.family: ihdp

_target_: noflite.datasets.ihdp_sim.IHDPSim
