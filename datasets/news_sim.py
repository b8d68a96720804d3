"""A simulated stand-in for News: its recipe for outcomes and treatments, on documents drawn from a topic model."""

import numpy as np
from scipy import sparse
from scipy.special import expit

from noflite.benchmark import Dataset, Replication, Truth

from .news import PROTOCOL, split

_DOCUMENTS, _WORDS, _TOPICS = 5000, 3477, 50
_SCALE = 98.0
_CONCENTRATION = 3.8


class NewsSim(Dataset):
    """y_t = C (z . c0 + t z . c1) + N(0, 1), for topic shares z, their mean c0 and one document's shares c1.

    C and the spread of the shares are set so that the outcomes' averages come close to the official files'.
    """

    protocol = PROTOCOL
    decimals = 5

    def __len__(self) -> int:
        return 50

    def load(self, replication: int) -> Replication:
        rng = np.random.default_rng(2016)
        topics = rng.dirichlet(np.full(_WORDS, 0.03), _TOPICS)
        popularity = np.exp(0.65 * np.linspace(-1.7, 1.7, _TOPICS))

        rng = np.random.default_rng([2016, replication + 1])
        shares = rng.dirichlet(_CONCENTRATION * popularity / popularity.sum(), _DOCUMENTS)
        lengths = rng.lognormal(np.log(110), 0.35, _DOCUMENTS).clip(20, 260).astype(int)
        uses = rng.multinomial(lengths, shares)
        documents = np.concatenate([np.repeat(np.arange(_DOCUMENTS), counts) for counts in uses.T])
        words = np.concatenate([rng.choice(_WORDS, n, p=topic) for n, topic in zip(uses.sum(0), topics, strict=True)])
        x = sparse.csr_array((np.ones(len(words)), (documents, words)), shape=(_DOCUMENTS, _WORDS))

        typical, chosen = shares @ shares.mean(axis=0), shares @ shares[rng.integers(_DOCUMENTS)]
        mu0, mu1 = _SCALE * typical, _SCALE * (typical + chosen)
        t = rng.random(_DOCUMENTS) < expit(10 * (chosen - typical))
        y0, y1 = rng.normal([mu0, mu1])
        return split(x, t, Truth.with_unit_noise(y0, y1, mu0, mu1))
