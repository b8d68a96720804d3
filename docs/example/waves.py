import numpy as np

from noflite.benchmark import Dataset, Replication, Truth


class Waves(Dataset):
    def __init__(self, rows):
        self.rows = rows

    def __len__(self):
        return 5

    def load(self, replication):
        rng = np.random.default_rng(replication)
        x, t = rng.normal(size=(self.rows, 3)), rng.random(self.rows) < 0.5
        mu0, mu1 = x[:, 0], x[:, 0] + 3 * np.sin(x[:, 1])
        truth = Truth.with_unit_noise(rng.normal(mu0), rng.normal(mu1), mu0, mu1)
        return Replication.at_random(x, t, truth, test_rows=self.rows // 5, seed=replication)
