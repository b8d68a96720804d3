_target_: noflite.datasets.acic2016.ACIC2016
instances: 1 # up to 100 with the organisers' full archive
splits: 1 # 5 for the INFs paper's five 80/20 splits
