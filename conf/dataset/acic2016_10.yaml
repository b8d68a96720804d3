_target_: noflite.datasets.acic2016_10.ACIC2016Ten
