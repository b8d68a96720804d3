_target_: noflite.baselines.bart.BART
per_arm: true
trees: 200
draws: 500
burn_in: 0
components: null
standardize: false
