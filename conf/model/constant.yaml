_target_: noflite.baselines.constant.Constant
