_target_: noflite.datasets.nhefs.fetch
