"""Benchmark data sets, one a file, and the fetching of their files."""
