_target_: noflite.baselines.dkme.DKME
scale: 1.0
ridge: 1.0e-4
block: 4000
