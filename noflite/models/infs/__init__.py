"""Interventional Normalizing Flows, and the parts that their comparators share.

`estimator` composes three steps: `first_stage` learns each row's distributions in a family from `heads`, `correction`
averages them and corrects the average's bias, and `target` fits a flow to the result.
"""
