import numpy as np
from sklearn.ensemble import RandomForestRegressor


class Forest:
    """A random forest for each arm, plus that arm's out-of-bag residuals."""

    def __init__(self, trees, random_state=None):
        self.trees, self.random_state = trees, random_state

    def fit(self, X, y, treatment):
        self.arms = []
        for rows in (treatment == 0, treatment == 1):
            forest = RandomForestRegressor(self.trees, oob_score=True, random_state=self.random_state)
            self.arms.append((forest.fit(X[rows], y[rows]), y[rows] - forest.oob_prediction_))

    def sample(self, X, treatment, count, rng):
        forest, residuals = self.arms[treatment]
        return forest.predict(X)[:, np.newaxis] + rng.choice(residuals, (X.shape[0], count))
