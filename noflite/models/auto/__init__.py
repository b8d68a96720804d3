"""AutoNoflite: a cross-validated population of models for the means, and one of flows for the noise."""
