"""The best that any model could do."""


class Oracle:
    """Stands for the data set's own true distribution. It is no estimator, since no model sees the truth."""
