"""Stacked layers and the one trainer of every neural method."""
