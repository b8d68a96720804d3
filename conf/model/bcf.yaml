_target_: noflite.baselines.bcf.BCF
warm_starts: 10
draws: 300
prognostic_trees: 250
effect_trees: 100
components: null
standardize: true
