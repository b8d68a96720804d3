"""News: Johansson, Shalit and Sontag (2016). The word counts stay sparse."""

import numpy as np
from scipy import sparse

from noflite.arrays import Array, Matrix
from noflite.benchmark import Dataset, Protocol, Replication, Source, Truth

from .fetching import File, fetch_all

PROTOCOL = Protocol(published=True, published_on_realised=True)
_ORIGINS = (
    "https://raw.githubusercontent.com/Chrisejorge/Causal-Inference/c9f6fefb047dab54de03e65f47dd02172ee28bb1"
    "/NEWS_csv/csv",
    "the archive https://www.fredjo.com/files/NEWS_csv.zip",
)


def split(x: Matrix, t: Array, truth: Truth) -> Replication:
    """The paper's split, which is scikit-learn's `train_test_split(test_size=0.2, random_state=0)`."""
    return Replication.at_random(x, t, truth, -(-len(t) // 5), 0)


class News(Dataset):
    """A `.x` file has the shape, then `row,column,count` from 1. A `.y` file has `t,yf,ycf,mu0,mu1`."""

    protocol = PROTOCOL

    def __len__(self) -> int:
        return 50

    def fetch(self, replications: list[int], *, download: bool = True) -> dict[str, Source]:
        return fetch_all([file for replication in replications for file in _files(replication)], download=download)

    def load(self, replication: int) -> Replication:
        words, outcomes = _files(replication)
        with words.reading() as path:
            entries = np.loadtxt(path, delimiter=",", dtype=np.int32)
            rows, columns, counts = entries[1:].T
            x = sparse.csr_array((counts.astype(float), (rows - 1, columns - 1)), shape=entries[0, :2])
            if not np.diff(x.indptr)[-1]:
                raise ValueError("it ends before the last document")
        with outcomes.reading() as path:
            t, factual, counterfactual, mu0, mu1 = np.loadtxt(path, delimiter=",").T
            if len(t) != x.shape[0]:
                raise ValueError(f"it has {len(t)} rows for {x.shape[0]} documents")
            y0, y1 = np.where(t == 1, (counterfactual, factual), (factual, counterfactual))
            return split(x, t, Truth.with_unit_noise(y0, y1, mu0, mu1))


def _files(replication: int) -> list[File]:
    return [File(f"news/topic_doc_mean_n5000_k3477_seed_{replication + 1}.csv.{part}", _ORIGINS) for part in "xy"]
