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

_SEED = 2021
_ROWS = 42_000
_TRAINING_IMAGES = 60_000
_IMAGES = 70_000
_PIXELS = 784
_DIGIT_WIDTH = 0.4  # the ten digits share [-2, 2]
_BRIGHTNESS_LIMIT = 1.4  # in standard deviations


class _Mnist(File):
    """MNIST as one file, which is made here from scikit-learn's download."""

    def is_official(self, content: bytes) -> bool:
        """Accept any content, since scikit-learn checks the download against OpenML's own checksum."""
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


def image_summary(images: Array, digits: Array) -> Array:
    """Give φ, the one number through which an image affects the treatment and the outcomes.

    Each digit owns a tenth of [-2, 2]. An image's place in it is its brightness, standardised among that digit's.

    Parameters
    ----------
    images : ndarray of shape (rows, pixels)
    digits : ndarray of shape (rows,)
        The digit that each image shows.

    Returns
    -------
    ndarray of shape (rows,)
    """
    brightness = images.mean(axis=1)
    standardised = np.empty(len(images))
    for digit in np.unique(digits):
        own = brightness[digits == digit]
        standardised[digits == digit] = (own - own.mean()) / own.std()
    clipped = standardised.clip(-_BRIGHTNESS_LIMIT, _BRIGHTNESS_LIMIT)
    position = (clipped + _BRIGHTNESS_LIMIT) / (2 * _BRIGHTNESS_LIMIT)
    return -2 + _DIGIT_WIDTH * (digits + position)


def simulate(images: Array, digits: Array, replication: int) -> Replication:
    """Draw treatments and outcomes for some images, and hold out a fifth of them.

    The covariates are the pixels and a fair coin u. With φ the `image_summary`, and s = -1 under control and 1 under
    treatment::

        logit P(t = 1) = 0.75 φ + 0.5 + (2 u - 1)
        y              = s (φ + 1) - 2 sin(2 s φ) - (4 u - 2) (1 + φ / 2) + noise

    Both outcomes have the same N(0, 1) noise.

    Parameters
    ----------
    images : ndarray of shape (rows, pixels)
    digits : ndarray of shape (rows,)
        The digit that each image shows.
    replication : int
        Seeds the draws.

    Returns
    -------
    Replication
    """
    rng = np.random.default_rng([_SEED, replication])
    phi = image_summary(images, digits)
    u = rng.integers(2, size=len(phi))
    t = rng.random(len(phi)) < expit(0.75 * phi + 0.5 + 2 * u - 1)
    shared = rng.standard_normal(len(phi)) - (4 * u - 2) * (1 + phi / 2)
    y0, y1 = (s * (phi + 1) - 2 * np.sin(2 * s * phi) + shared for s in (-1, 1))
    x = np.column_stack([images, u.astype(images.dtype)])
    return Replication.at_random(x, t, Outcomes(y0, y1), test_rows=len(t) // 5, seed=replication)


class HCMNIST(Dataset):
    """42,000 of MNIST's training images, as high-dimensional covariates. It serves the metrics of populations alone."""

    decimals = 5

    def __len__(self) -> int:
        return 10

    def fetch(self, replications: list[int], *, download: bool = True) -> dict[str, Source]:
        """Fetch MNIST, which every replication shares."""
        return fetch_all([_FILE], download=download)

    def load(self, replication: int) -> Replication:
        """Draw a replication's own treatments, outcomes and test rows, as `simulate` describes."""
        images, digits = self._images_and_digits
        return simulate(images, digits, replication)

    @cached_property
    def _images_and_digits(self) -> tuple[Array, Array]:
        with _FILE.reading() as path, np.load(path) as arrays:
            images, digits = arrays["images"], arrays["digits"]
            if images.shape != (_IMAGES, _PIXELS) or digits.shape != (_IMAGES,):
                raise ValueError(f"it must hold MNIST's {_IMAGES:,} images of {_PIXELS} pixels, and their digits")
        rows = np.random.RandomState(0).permutation(_TRAINING_IMAGES)[:_ROWS]
        return images[rows], digits[rows]
