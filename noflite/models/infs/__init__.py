"""Interventional Normalizing Flows, and the parts that their comparators share."""
