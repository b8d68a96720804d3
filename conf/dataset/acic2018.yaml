_target_: noflite.datasets.acic2018.ACIC2018
splits: 5
