"""Scores of predicted distributions: plain functions of arrays and distributions."""
