_target_: noflite.datasets.twins.Twins
