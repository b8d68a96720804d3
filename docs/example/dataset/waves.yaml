_target_: waves.Waves
rows: 600
