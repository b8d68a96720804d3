"""What causal estimates rest on but do not report: the propensity, overlap and cross-fitting."""
