# @package _global_
# NOFLITE on EDU's stand-in overfits under the paper's settings. This penalty won on held-out factual rows.
model:
  l1: 1.0e-3
