"""News: Johansson, Shalit and Sontag (2016). The word counts stay sparse."""

import math

import numpy as np
from scipy import sparse

from noflite.arrays import Array, Matrix
from noflite.benchmark import Dataset, Protocol, Replication, Source, Truth, potential_outcomes

from .fetching import File, fetch_all

PROTOCOL = Protocol(published=True, published_on_realised=True)
_ORIGINS = (
    "https://raw.githubusercontent.com/Chrisejorge/Causal-Inference/c9f6fefb047dab54de03e65f47dd02172ee28bb1"
    "/NEWS_csv/csv",
    "the archive https://www.fredjo.com/files/NEWS_csv.zip",
)


def split(x: Matrix, t: Array, truth: Truth) -> Replication:
    """Split as the NOFLITE paper did, which is as scikit-learn's `train_test_split(test_size=0.2, random_state=0)`.

    The arguments and the result are as in `Replication.at_random`.
    """
    return Replication.at_random(x, t, truth, test_rows=math.ceil(len(t) / 5), seed=0)


class News(Dataset):
    """The word counts of 5,000 news articles, with simulated treatments and outcomes.

    Each replication has two files. The `.x` file has the shape of the counts, then lines of `row,column,count`, counted
    from 1. The `.y` file has lines of `t,yf,ycf,mu0,mu1`, where yf is the factual outcome and ycf the counterfactual.
    """

    protocol = PROTOCOL

    def __len__(self) -> int:
        return 50

    def fetch(self, replications: list[int], *, download: bool = True) -> dict[str, Source]:
        """Fetch the two files of each replication."""
        return fetch_all([file for replication in replications for file in _files(replication)], download=download)

    def load(self, replication: int) -> Replication:
        """Read a replication, and hold out a fifth of its rows."""
        words_file, outcomes_file = _files(replication)
        x = _word_counts(words_file)
        with outcomes_file.reading() as path:
            t, factual, counterfactual, mu0, mu1 = np.loadtxt(path, delimiter=",").T
            if len(t) != x.shape[0]:
                raise ValueError(f"it has {len(t)} rows for {x.shape[0]} documents")
            y0, y1 = potential_outcomes(t, factual, counterfactual)
            return split(x, t, Truth.with_unit_noise(y0, y1, mu0, mu1))


def _word_counts(file: File) -> Matrix:
    with file.reading() as path:
        lines = np.loadtxt(path, delimiter=",", dtype=np.int32)
        rows, columns, counts = lines[1:].T
        x = sparse.csr_array((counts.astype(float), (rows - 1, columns - 1)), shape=lines[0, :2])
        distinct_words = np.diff(x.indptr)
        if distinct_words[-1] == 0:
            raise ValueError("it ends before the last document")
    return x


def _files(replication: int) -> list[File]:
    stem = f"news/topic_doc_mean_n5000_k3477_seed_{replication + 1}.csv"
    return [File(f"{stem}.x", _ORIGINS), File(f"{stem}.y", _ORIGINS)]
