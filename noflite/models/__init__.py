"""NOFLITE and its parts."""
