"""Scores of predicted effect laws: plain functions of arrays and laws."""
