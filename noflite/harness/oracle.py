"""The ceiling of every table."""


class Oracle:
    """Stands for the data set's own true distribution. It is no estimator: nothing is fitted, and no model sees the truth."""
