_target_: noflite.datasets.ihdp.IHDP
