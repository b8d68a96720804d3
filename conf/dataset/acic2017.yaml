_target_: noflite.datasets.acic2017.ACIC2017
