_target_: noflite.baselines.cmgp.CMGP
backend: torch # or gpy
evaluations: 100
subset: 1000
components: null
standardize: false
