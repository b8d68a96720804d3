"""HC-MNIST: Jesson, Mindermann, Gal and Shalit (2021), on the MNIST digits of LeCun, Cortes and Burges."""

import socket
import tempfile
from functools import cached_property
from http.client import HTTPException

import numpy as np
from scipy.special import expit

from noflite.arrays import Array
from noflite.benchmark import Dataset, Outcomes, Replication, Source
from noflite.io.files import atomically

from .downloads import READ_TIMEOUT, RETRIES
from .fetching import File, fetch_all

_ROWS, _TRAINING_IMAGES = 42_000, 60_000


class _Mnist(File):
    def is_official(self, content: bytes) -> bool:
        """This file is made here, from a download that scikit-learn checks against OpenML's own checksum."""
        return True

    def _download(self) -> None:
        from sklearn.datasets import fetch_openml

        self._require_online()
        usual_timeout = socket.getdefaulttimeout()
        socket.setdefaulttimeout(READ_TIMEOUT)  # fetch_openml takes no timeout of its own
        try:
            with tempfile.TemporaryDirectory() as folder:
                found = fetch_openml("mnist_784", version=1, as_frame=False, data_home=folder, n_retries=RETRIES)
        except (OSError, ValueError, EOFError, HTTPException) as error:
            raise self._unavailable(f"is missing and could not be downloaded ({error})") from error
        finally:
            socket.setdefaulttimeout(usual_timeout)
        with atomically(self.path) as draft:
            np.savez_compressed(draft, images=found.data.astype(np.uint8), digits=found.target.astype(np.uint8))


_FILE = _Mnist("hcmnist/mnist.npz", ("OpenML's mnist_784, as the arrays `images` (70000, 784) and `digits`",))


def places(images: Array, digits: Array) -> Array:
    """Each digit owns a slice of [-2, 2], in which an image lies by its brightness among that digit's."""
    brightness, scores = images.mean(axis=1), np.empty(len(images))
    for digit in np.unique(digits):
        own = brightness[digits == digit]
        scores[digits == digit] = (own - own.mean()) / own.std()
    return -2 + 0.4 * (digits + (scores.clip(-1.4, 1.4) + 1.4) / 2.8)


def simulate(images: Array, digits: Array, replication: int) -> Replication:
    """The covariates are the pixels and a coin u, which scales the odds of treatment by e or 1 / e."""
    rng, phi = np.random.default_rng([2021, replication]), places(images, digits)
    u = rng.integers(2, size=len(phi))
    t = rng.random(len(phi)) < expit(0.75 * phi + 0.5 + 2 * u - 1)
    shared = rng.standard_normal(len(phi)) - (4 * u - 2) * (1 + phi / 2)
    truth = Outcomes(*(sign * (phi + 1) - 2 * np.sin(2 * sign * phi) + shared for sign in (-1, 1)))
    return Replication.at_random(np.column_stack([images, u.astype(images.dtype)]), t, truth, len(t) // 5, replication)


class HCMNIST(Dataset):
    """42,000 of the training images. Each replication draws its own treatments, outcomes and fifth of test rows."""

    decimals = 5

    def __len__(self) -> int:
        return 10

    def fetch(self, replications: list[int], *, download: bool = True) -> dict[str, Source]:
        return fetch_all([_FILE], download=download)

    def load(self, replication: int) -> Replication:
        return simulate(*self._digits, replication)

    @cached_property
    def _digits(self) -> tuple[Array, Array]:
        with _FILE.reading() as path, np.load(path) as arrays:
            images, digits = arrays["images"], arrays["digits"]
            if (images.shape, digits.shape) != ((70_000, 784), (70_000,)):
                raise ValueError("it must hold MNIST's 70,000 images of 784 pixels, and their digits")
        rows = np.random.RandomState(0).permutation(_TRAINING_IMAGES)[:_ROWS]
        return images[rows], digits[rows]
