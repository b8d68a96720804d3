_target_: noflite.baselines.causal_forest.CausalForest
trees: 2000
leaf_size: 10
