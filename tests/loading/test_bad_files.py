"""`on_error` and the pixel limit under a real Trainer."""

import struct
import subprocess
import sys
import warnings
import zlib

import pytest
from PIL import Image
from torch.utils.data import Subset
from torchvision.datasets import ImageFolder as TorchvisionFolder

import tvdata
from tests.loading.runs import Numbered, fit, module, photos, real
from tvdata import sources
from tvdata import transforms as T

DAMAGE = {
    "truncated": lambda path: path.write_bytes(path.read_bytes()[:-200]),
    "empty": lambda path: path.write_bytes(b""),
    "No such file": lambda path: path.unlink(),
    "not an image": lambda path: path.write_text("<html>404</html>"),
}
BAD = [1, 2, 7, 12]


class Decoded(sources.ImageFolder):
    """Fails in `__getitem__`."""

    def __getitem__(self, index):
        return super().__getitem__(index)


class Opened(Numbered):
    """Returns Pillow images that are not decoded yet."""

    def __init__(self, root):
        self.paths = sorted(root.glob("*/*"))
        self.count = len(self.paths)

    def __getitem__(self, index):
        return Image.open(self.paths[index]), 0


class Broken(Numbered):
    def __getitem__(self, index):
        return {}["boxes"] if index == 3 else super().__getitem__(index)


@pytest.mark.parametrize("cause", DAMAGE)
@pytest.mark.parametrize("workers", [0, 1])
def test_raise_names_the_file_and_the_cause(tmp_path, cause, workers):
    paths = photos(tmp_path, 6)
    source, theirs = sources.ImageFolder(tmp_path), Subset(TorchvisionFolder(tmp_path), [5, 3, 0])
    DAMAGE[cause](paths[3])
    with pytest.raises(tvdata.SampleError, match=rf"003\.jpg.*{cause}"):
        fit(module(source, num_workers=workers))
    with pytest.raises(tvdata.SampleError, match=r"sample 1 \('.*003\.jpg'\): \w+Error"):
        fit(module(theirs, num_workers=workers))


def test_a_bug_in_a_dataset_keeps_its_type_and_names_the_sample():
    with pytest.raises(KeyError, match="while reading sample 3"):
        fit(module(Broken(6), num_workers=1))


@pytest.mark.parametrize("kind", [sources.ImageFolder, Decoded, TorchvisionFolder, Opened])
def test_skip_keeps_the_batches_and_reports_each_file_once(tmp_path, kind):
    paths = photos(tmp_path, 14)
    Image.open(paths[0]).save(paths[0], "PNG")  # A wrong suffix is no fault.
    dataset = kind(tmp_path)

    def run(workers):
        options = {"on_error": "skip", "max_skipped": 0.3, "train_transforms": [T.RandomCrop(4)]}
        datamodule = module(dataset, num_workers=workers, **options)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            steps = fit(datamodule, max_epochs=2)
        reports = [str(each.message) for each in caught if "Skipped" in str(each.message)]
        assert len(reports) == len(datamodule.skipped.get("train", []))
        return steps, reports

    whole, _ = run(0)
    for index, damage in zip(BAD, DAMAGE.values(), strict=True):
        damage(paths[index])
    steps, reports = run(2)
    assert steps == run(0)[0]
    assert len(reports) == len(BAD)
    for index in BAD:
        assert sum(paths[index].name in text or f"sample {index}:" in text for text in reports) == 1
    for step, intact in zip(steps, whole, strict=True):
        assert step["filler"] == [index in BAD for index in intact["index"]]
        for row, filler in enumerate(step["filler"]):
            assert filler or step["image"][row] == intact["image"][row]


@pytest.mark.filterwarnings("ignore:Skipped")
def test_a_record_that_fails_is_skipped_and_stand_ins_are_never_held_out_samples(tmp_path):
    class Failing(sources.ImageFolder):
        def _record(self, index):
            if index == kept[0]:
                raise tvdata.SampleError("Cannot read its annotation.")
            return super()._record(index)

    photos(tmp_path, 12)
    kept = real(fit(module(sources.ImageFolder(tmp_path), val_fraction=0.75)), "index")
    steps = fit(module(Failing(tmp_path), val_fraction=0.75, on_error="skip", batch_size=1), max_epochs=6)
    assert len(steps) == 18
    assert {step["index"][0] for step in steps} == set(kept[1:])


@pytest.mark.filterwarnings("ignore:Skipped")
def test_skipping_stops_past_the_share(tmp_path):
    paths = photos(tmp_path, 10)
    source = sources.ImageFolder(tmp_path)
    for path in paths[:2]:
        path.unlink()
    with pytest.raises(tvdata.SampleError, match=r"2 samples of train.*max_skipped=0.01 allows 1 of 10"):
        fit(module(source, on_error="skip"))
    assert len(fit(module(source, on_error="skip", max_skipped=0.2), max_epochs=2)) == 6
    for path in paths[2:]:
        path.unlink()
    with pytest.raises(tvdata.SampleError, match="Nor could any of 100 other samples"):
        fit(module(source, on_error="skip", max_skipped=1))


@pytest.mark.parametrize(
    ("options", "message"), [({"on_error": "skp"}, "skip"), ({"max_skipped": 5}, "0 to 1")]
)
def test_wrong_settings_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        module(Numbered(1), **options)


CAPPED = """
import resource, sys
from tvdata.io.files import ImageFile
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**27,) * 2)
for path in sys.argv[1:]:
    try:
        ImageFile(path).load()
    except OSError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_giant_image_is_refused_under_a_memory_cap(tmp_path):
    (jpg,), (png,) = photos(tmp_path / "a", 1), photos(tmp_path / "b", 1, "png")
    sides, data = struct.pack(">HH", 60000, 60000), jpg.read_bytes()
    at = data.index(b"\xff\xc0") + 5
    jpg.write_bytes(data[:at] + sides + data[at + 4 :])
    data = png.read_bytes()
    header = b"IHDR" + struct.pack(">II", 60000, 60000) + data[24:29]
    png.write_bytes(data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:])
    lines = subprocess.check_output([sys.executable, "-c", CAPPED, jpg, png], text=True).splitlines()
    for path, line in zip((jpg, png), lines, strict=True):
        assert all(
            part in line for part in (str(path), "limit of 178956970", "Raise PIL.Image.MAX_IMAGE_PIXELS")
        )
