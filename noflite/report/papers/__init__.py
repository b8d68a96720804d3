"""The two papers' own tables and figures: NOFLITE's, and that of interventional normalizing flows (INFs)."""
