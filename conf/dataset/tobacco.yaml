_target_: noflite.datasets.tobacco.Tobacco
