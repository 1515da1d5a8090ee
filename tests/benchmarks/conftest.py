from dataclasses import replace

import numpy as np
import pytest

from benchmarks.workload import Workload, generated_photo
from tests.benchmarks.helpers import CPU


@pytest.fixture(scope="module")
def work():
    photos = [generated_photo(seed, (30, 50)) // np.uint8([1, 2, 4]) for seed in range(32)]
    return Workload(photos, "tiny", CPU, size=16)


@pytest.fixture(scope="module")
def few(work):
    return replace(work, photos=work.photos[:4])
