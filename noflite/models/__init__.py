"""The models, each an `Estimator`.

`noflite`, `infs` and `auto` hold NOFLITE, INFs and AutoNoflite. `neural` is the base of the models that the stacked
trainer fits, and `batch` fits many models at once.
"""
