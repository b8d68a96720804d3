"""Observed rows, and the way from what users have to the numbers that models take."""
