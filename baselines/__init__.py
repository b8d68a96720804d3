"""The methods that NOFLITE is compared with, one a file."""
