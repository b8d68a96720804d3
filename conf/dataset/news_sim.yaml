defaults:
  - override /family@_global_.family: news

_target_: noflite.datasets.news_sim.NewsSim
