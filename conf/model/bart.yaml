_target_: noflite.baselines.bart.BART
trees: 200
draws: 500
burn_in: 0
components: null
standardize: false
