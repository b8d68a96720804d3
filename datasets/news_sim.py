"""A simulated stand-in for News: its way of drawing outcomes and treatments, on documents from a topic model."""

import numpy as np
from scipy import sparse
from scipy.special import expit

from noflite.arrays import Array, Matrix
from noflite.benchmark import Dataset, Replication, Truth

from .news import PROTOCOL, split

_SEED = 2016
_DOCUMENTS = 5000
_WORDS = 3477
_TOPICS = 50
_WORD_CONCENTRATION = 0.03  # of the Dirichlet distribution of a topic's words
_MEDIAN_LENGTH = 110
_LENGTH_RANGE = (20, 260)
_CONFOUNDING = 10

# These two are set so that the outcomes' averages come close to those of the official files.
_OUTCOME_SCALE = 98.0
_TOPIC_CONCENTRATION = 3.8  # of the Dirichlet distribution of a document's topic shares


class NewsSim(Dataset):
    """Outcomes y = C (z · c0 + t z · c1) + N(0, 1), where the covariates are a document's word counts.

    z is the document's topic shares, c0 is their mean over all documents, and c1 is those of one document picked at
    random. The log-odds of treatment are 10 (z · c1 - z · c0). The replications share only their topics.
    """

    protocol = PROTOCOL
    decimals = 5

    def __len__(self) -> int:
        return 50

    def load(self, replication: int) -> Replication:
        """Simulate a replication."""
        topics = np.random.default_rng(_SEED).dirichlet(np.full(_WORDS, _WORD_CONCENTRATION), _TOPICS)
        popularity = np.exp(0.65 * np.linspace(-1.7, 1.7, _TOPICS))

        rng = np.random.default_rng([_SEED, replication + 1])
        shares = rng.dirichlet(_TOPIC_CONCENTRATION * popularity / popularity.sum(), _DOCUMENTS)
        x = _word_counts(shares, topics, rng)

        like_the_mean = shares @ shares.mean(axis=0)
        like_the_pick = shares @ shares[rng.integers(_DOCUMENTS)]
        mu0 = _OUTCOME_SCALE * like_the_mean
        mu1 = _OUTCOME_SCALE * (like_the_mean + like_the_pick)
        t = rng.random(_DOCUMENTS) < expit(_CONFOUNDING * (like_the_pick - like_the_mean))
        y0, y1 = rng.normal([mu0, mu1])
        return split(x, t, Truth.with_unit_noise(y0, y1, mu0, mu1))


def _word_counts(shares: Array, topics: Array, rng: np.random.Generator) -> Matrix:
    """Draw documents from their topic shares, (documents, topics), and the topics' word shares, (topics, words)."""
    lengths = rng.lognormal(np.log(_MEDIAN_LENGTH), 0.35, _DOCUMENTS).clip(*_LENGTH_RANGE).astype(int)
    topic_counts = rng.multinomial(lengths, shares)
    documents = []
    words = []
    for topic, counts in zip(topics, topic_counts.T, strict=True):
        documents.append(np.repeat(np.arange(_DOCUMENTS), counts))
        words.append(rng.choice(_WORDS, counts.sum(), p=topic))
    rows = np.concatenate(documents)
    columns = np.concatenate(words)
    return sparse.csr_array((np.ones(len(rows)), (rows, columns)), shape=(_DOCUMENTS, _WORDS))
