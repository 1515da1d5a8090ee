import gzip
import random
import struct

import numpy as np
import pytest

from tvdata.sources import Idx

PIXELS = np.random.default_rng(0).integers(0, 256, (3, 4, 5), np.uint8)
IMAGES = struct.pack(">4I", 2051, 3, 4, 5) + PIXELS.tobytes()
LABELS = struct.pack(">2I3B", 2049, 3, 2, 0, 11)


@pytest.fixture
def idx(tmp_path):
    def read(images=IMAGES, labels=LABELS, **options):
        (tmp_path / "x.idx").write_bytes(images)
        (tmp_path / "y.idx").write_bytes(labels)
        return Idx(tmp_path / "x.idx", tmp_path / "y.idx", **options)

    return read


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("mode, channels", [("RGB", 3), ("L", 1), (None, 1)])
def test_pixels_and_labels(idx, pack, mode, channels):
    source = idx(pack(IMAGES), pack(LABELS), mode=mode)
    source[0]["image"][:] = 0
    np.testing.assert_array_equal([sample["image"] for sample in source], np.stack([PIXELS] * channels, -1))
    assert [sample["label"] for sample in source] == [2, 0, 11]
    assert source.classes == [str(number) for number in range(12)]


def test_wider_values_are_big_endian(idx):
    source = idx(struct.pack(">4I3f", 0x0D03, 3, 1, 1, 0.25, 0.5, 1), mode=None)
    assert [sample["image"].item() for sample in source] == [0.25, 0.5, 1]


@pytest.mark.parametrize(
    "options, message",
    [
        ({"images": LABELS, "labels": IMAGES}, "swapped"),
        ({"images": b"<html>"}, "not an IDX file"),
        ({"images": IMAGES[:-1]}, "takes 60 bytes, but it holds only 59"),
        ({"images": IMAGES + b"0"}, "holds more"),
        ({"images": gzip.compress(IMAGES)[:-9]}, "gzip is damaged"),
        ({"images": struct.pack(">4I", 2051, *[2**32 - 1] * 3)}, "raise max_bytes="),
        ({"labels": struct.pack(">2IB", 2049, 1, 0)}, "each of the 3 images"),
        ({"classes": ["a", "b"]}, "ids from 0 to 11"),
    ],
)
def test_errors_name_the_file(idx, options, message):
    with pytest.raises(ValueError, match=rf"\.idx'.*{message}"):
        idx(**options)


def test_damaged_files_are_read_or_refused_clearly(idx):
    rng, refused = random.Random(0), 0
    for _ in range(400):
        files = [bytearray(rng.choice([data, gzip.compress(data, mtime=0)])) for data in (IMAGES, LABELS)]
        data = rng.choice(files)
        start = rng.randrange(min(len(data), 24))
        data[start : start + rng.choice([1, 1, 1, 99])] = [rng.choice([0, 1, 4, 9, 12, 14, 255])]
        try:
            source = idx(*files)
        except ValueError as error:
            assert ".idx'" in str(error)
            refused += 1
        else:
            assert source[-1]["image"].shape == (4, 5, 3)
    assert 0 < refused < 400
