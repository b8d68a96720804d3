_target_: noflite.datasets.varied_sim.VariedSim
rows: null # each scenario's own
columns: null
