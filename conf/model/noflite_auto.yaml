_target_: noflite.models.auto.estimator.AutoNoflite
effort: 1.0
without: [] # ingredients to leave out, for ablations
