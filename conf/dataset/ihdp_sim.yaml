_target_: noflite.datasets.ihdp_sim.IHDPSim
