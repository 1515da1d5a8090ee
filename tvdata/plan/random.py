"""Keyed randomness: each draw is a hash of its sample and transform, so there is no generator to save."""

import math
import zlib
from functools import cache
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike

_GOLDEN = 0x9E3779B97F4A7C15
_MASK = 2**64 - 1
_SHIFTS = [np.array(shift, np.uint64) for shift in (30, 27, 31, 11)]
_FACTORS = [np.array(factor, np.uint64) for factor in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB)]
NOISE_BITS = 14


def _mix(x: np.ndarray) -> np.ndarray:
    """SplitMix64's finaliser, in place on uint64."""
    x ^= x >> _SHIFTS[0]
    x *= _FACTORS[0]
    x ^= x >> _SHIFTS[1]
    x *= _FACTORS[1]
    x ^= x >> _SHIFTS[2]
    return x


def _absorb(keys: np.ndarray, value: int) -> np.ndarray:
    return _mix(keys + np.uint64((int(value) + 1) * _GOLDEN & _MASK))


def sample_keys(seed: int, epoch: int, indices: np.ndarray, occurrences: np.ndarray) -> np.ndarray:
    """Return the uint64 key from which all of a sample's draws follow."""
    keys = _absorb(_absorb(np.zeros(1, np.uint64), seed), epoch)
    for part in (indices, occurrences):
        keys = _mix(keys + (part.astype(np.uint64) + np.uint64(1)) * np.uint64(_GOLDEN))
    return keys


@cache
def noise_quantiles() -> np.ndarray:
    """Return equally likely values of N(0, 1). Kernels index them by a hash of the pixel's place."""
    count, normal = 2**NOISE_BITS, NormalDist()
    return np.array([normal.inv_cdf((i + 0.5) / count) for i in range(count)], np.float32)


class Rng:
    """Draws random numbers for a whole batch at once, with one row per sample.

        angles = rng.uniform(-10, 10)  # shape (B,)
        offsets = rng.integers(0, 8, shape=2)  # shape (B, 2)

    A sample's row depends only on the seed, the epoch, the sample's index, which repeat of the sample it is,
    the transform's name and nesting, and the number of earlier calls. A method that takes a `shape`
    returns an array of shape `(B, *shape)`, and its bounds may be arrays that broadcast to that.
    """

    def __init__(self, keys: np.ndarray) -> None:
        self._keys = keys
        self._calls = 0

    def child(self, name: str) -> "Rng":
        """Return an independent stream of numbers. The same `name` always gives the same stream."""
        return Rng(_absorb(~self._keys, zlib.crc32(name.encode())))

    def for_sample(self, row: int) -> "Rng":
        """Return this stream, restarted, for one row of the batch alone.

        Use it where samples need different amounts of numbers, such as one per pixel.
        """
        return Rng(self._keys[row : row + 1])

    def random(self, shape: int | tuple[int, ...] = ()) -> np.ndarray:
        """Draw floats in [0, 1)."""
        bits = _absorb(self._keys, self._calls)
        self._calls += 1
        if shape != ():
            count = math.prod(shape) if isinstance(shape, tuple) else shape
            places = np.arange(1, count + 1, dtype=np.uint64).reshape(shape) * np.uint64(_GOLDEN)
            bits = _mix(np.add.outer(bits, places))
        return np.asarray((bits >> _SHIFTS[3]) * 2.0**-53)

    def uniform(self, low: ArrayLike, high: ArrayLike, shape: int | tuple[int, ...] = ()) -> np.ndarray:
        """Draw floats in [low, high)."""
        return np.asarray(low + np.subtract(high, low) * self.random(shape))

    def integers(self, low: ArrayLike, high: ArrayLike, shape: int | tuple[int, ...] = ()) -> np.ndarray:
        """Draw integers from `low` up to, and not including, `high`."""
        return np.asarray(low + (np.subtract(high, low) * self.random(shape)).astype(np.int64))

    def chance(self, p: ArrayLike, shape: int | tuple[int, ...] = ()) -> np.ndarray:
        """Draw bools that are true with probability `p`."""
        return np.asarray(np.less(self.random(shape), p))

    def normal(self, mean: float = 0.0, std: float = 1.0, shape: int | tuple[int, ...] = ()) -> np.ndarray:
        """Draw normally distributed floats."""
        radius = np.sqrt(-2 * np.log1p(-self.random(shape)))
        return np.asarray(mean + std * radius * np.cos(2 * np.pi * self.random(shape)))

    def choice(self, weights: ArrayLike) -> np.ndarray:
        """Draw one index into `weights` per sample, with probabilities in proportion to the weights."""
        edges = np.cumsum(weights, dtype=np.float64)
        if np.ndim(weights) != 1 or not len(edges) or np.min(weights) < 0 or not edges[-1] > 0:
            raise ValueError(
                f"choice() takes a list of weights, none below 0 and not all 0, not {weights!r}. "
                "To pick from values, index them by integers(0, len(values))."
            )
        return np.searchsorted(edges / edges[-1], self.random(), side="right")

    def permutation(self, count: int) -> np.ndarray:
        """Draw one permutation of `range(count)` per sample, as a `(B, count)` array."""
        return np.argsort(self.random(count), axis=1)

    def dirichlet(self, alpha: float, count: int) -> np.ndarray:
        """Draw `(B, count)` weights whose rows sum to 1. With `count=2`, each is Beta(alpha, alpha)."""
        # Marsaglia and Tsang's method for Gamma(alpha + 1), which accepts over 95% of its candidates.
        d, tries = alpha + 2 / 3, (count, 12)
        x = self.normal(shape=tries)
        v = np.maximum(1 + x / np.sqrt(9 * d), 1e-30) ** 3
        accepted = np.log1p(-self.random(tries)) < x * x / 2 + d * (1 - v + np.log(v))
        gamma = np.take_along_axis(v, accepted.argmax(-1)[..., None], -1)[..., 0]
        logs = np.log(gamma) + np.log1p(-self.random(count)) / alpha
        weights = np.exp(logs - logs.max(1, keepdims=True))
        return np.asarray(weights / weights.sum(1, keepdims=True))
