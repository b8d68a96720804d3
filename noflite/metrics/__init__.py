"""Scores of predicted laws: plain functions of arrays and laws."""
