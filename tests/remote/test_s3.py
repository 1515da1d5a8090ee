"""S3 through a real server: listing, failures, the cache, and other processes."""

import json
import multiprocessing
import re
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from torch.utils.data import Dataset

from tests.helpers import noise
from tests.remote.stores import SECRET, SOURCES, assert_same, encoded, epoch, files_of, module, zipped
from tvdata import sources
from tvdata.errors import SampleError

LISTS, READS = ("GET", "list-type=2"), ("GET", ".jpg")
PROBES = 12  # The most files that a cache reads to learn the fields.


def photos(count):
    return {f"photos/{n % 3}/{n}.jpg": encoded(noise(24, 32, seed=n)) for n in range(count)}


def folder(s3, bucket):
    return sources.ImageFolder(f"s3://{bucket}/photos", storage_options=s3.options)


def test_more_than_a_page_of_keys_is_listed_once(s3):
    names = [f"photos/{n % 50:02}/{n}.jpg" for n in range(1100)]
    bucket = s3.bucket(dict.fromkeys([*names, "photos/07/", "photos-old/a/1.jpg"], b""))
    source = folder(s3, bucket)
    assert sorted(source._image_paths(np.arange(len(source)))[1]) == sorted(
        f"s3://{bucket}/{n}" for n in names
    )
    assert len(source.classes) == 50
    assert s3.count(*LISTS) <= 3  # Two pages, and the question whether the folder exists.
    assert len(s3.requests) <= 4


@pytest.mark.parametrize("name", ["folder", "yolo", "voc"])
def test_each_file_takes_one_request(name, s3, local):
    source = SOURCES[name](f"s3://{s3.bucket(files_of(local))}/{{}}".format, storage_options=s3.options)
    assert s3.count(".xml") == (4 if name == "voc" else 0)
    s3.requests.clear()
    epoch(source)
    assert len(s3.requests) == len(source)


def test_a_member_of_a_remote_zip_takes_one_request(s3):
    bucket = s3.bucket({"a.zip": zipped(photos(9))})
    source = sources.ImageFolder(f"zip://photos::s3://{bucket}/a.zip", storage_options=s3.options)
    s3.requests.clear()
    epoch(source)
    assert len(s3.requests) == s3.count("206") == 9


@pytest.mark.parametrize("fault", ["missing", "denied", "empty"])
def test_a_bad_object_is_named_or_skipped(fault, s3):
    source = folder(s3, bucket := s3.bucket(photos(9)))
    key = "photos/1/4.jpg"
    if fault == "missing":
        s3.backend.delete_object(bucket, key)
    elif fault == "denied":
        s3.deny(bucket, key)
    else:
        s3.backend.put_object(bucket, key, b"")
    cause = {"missing": "No such file", "denied": ".*Check the credentials", "empty": "the file is empty"}
    with pytest.raises(SampleError, match=f"Cannot read 's3://{bucket}/{key}': {cause[fault]}"):
        epoch(source)
    with pytest.warns(UserWarning, match=key):
        batches = epoch(module(source, on_error="skip", max_skipped=0.5))
    assert sum(len(batch["image"]) for batch in batches) == 9


def test_a_missing_bucket_is_named(s3):
    with pytest.raises(FileNotFoundError, match="neither does 's3://nowhere'"):
        folder(s3, "nowhere")


def test_one_name_cannot_stand_for_two_servers(s3):
    first = folder(s3, bucket := s3.bucket(photos(3)))
    other = s3.options | {"endpoint_url": f"{s3.endpoint}/"}
    with pytest.raises(ValueError, match="Another source reads"):
        sources.ImageFolder(first.root, storage_options=other)
    del first
    assert len(sources.ImageFolder(f"s3://{bucket}/photos", storage_options=other)) == 3


@pytest.mark.parametrize("name", ["folder", "table"])
def test_a_filled_cache_makes_epochs_local(name, s3, tmp_path):
    files = photos(40)
    at = f"s3://{s3.bucket(files | {'t.csv': chr(10).join(['image', *files]).encode()})}/{{}}".format
    make = (
        partial(sources.Table, at("t.csv")) if name == "table" else partial(sources.ImageFolder, at("photos"))
    )
    expected = epoch(make(storage_options=s3.options))
    for downloads in (40, 0):
        s3.requests.clear()
        data = module(make(storage_options=s3.options), cache=tmp_path)
        assert_same(epoch(data), expected)
        assert downloads <= s3.count(*READS) - s3.count(*LISTS, ".jpg") <= downloads + PROBES
    loader = data.train_dataloader()
    s3.requests.clear()
    assert len(list(loader)) == len(expected)
    assert s3.requests == []


@pytest.mark.parametrize("again", ["source", "module", "loader"])
@pytest.mark.parametrize("archive", [False, True])
def test_a_cache_notices_a_changed_object(archive, again, s3, tmp_path):
    files = {f"photos/a/{n}.bmp": encoded(noise(24, 32, seed=n), "BMP") for n in range(4)}
    bucket = s3.bucket({"a.zip": zipped(files)} if archive else files)
    url = f"zip://photos::s3://{bucket}/a.zip" if archive else f"s3://{bucket}/photos"
    source = sources.ImageFolder(url, storage_options=s3.options)
    before = epoch(data := module(source, cache=tmp_path))
    files[key := "photos/a/2.bmp"] = encoded(noise(24, 32, seed=9), "BMP")  # It has the same length.
    s3.backend.put_object(bucket, *(("a.zip", zipped(files)) if archive else (key, files[key])))
    if again == "source":
        source = sources.ImageFolder(url, storage_options=s3.options)
    if again == "loader":
        data.setup("fit")
    after = epoch(data if again == "loader" else module(source, cache=tmp_path))
    assert_same(after, epoch(sources.ImageFolder(url, storage_options=s3.options)))
    assert not np.array_equal(after[0]["image"], before[0]["image"])


class Wrapped(Dataset):
    """A dataset of a user's, which the data module reads in worker processes."""

    def __init__(self, source):
        self.source = source

    def __len__(self):
        return len(self.source)

    def __getitem__(self, index):
        return self.source[index]


def test_a_cache_keeps_a_dataset_that_wraps_a_remote_source(s3, tmp_path):
    bucket, sizes = s3.bucket(photos(4)), []
    for _ in range(2):
        epoch(module(Wrapped(folder(s3, bucket)), cache=tmp_path, num_workers=0))
        sizes.append(len(np.load(tmp_path / "full-size" / "index.npz")["digests"]))
    assert sizes[0] == sizes[1]


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("method", ["fork", "spawn"])
@pytest.mark.slow
def test_worker_processes_read_with_the_options(method, s3, monkeypatch):
    bucket = s3.bucket(photos(4) | {"a.zip": zipped(photos(4))})
    both = folder(s3, bucket) + sources.ImageFolder(
        f"zip://photos::s3://{bucket}/a.zip", storage_options=s3.options
    )
    expected = epoch(both)  # The connections are open when the workers start.
    monkeypatch.setattr(
        multiprocessing.context._default_context, "_actual_context", multiprocessing.get_context(method)
    )
    assert_same(epoch(module(Wrapped(both), num_workers=1)), expected)
    assert_same(epoch(both), expected)


@pytest.mark.slow
@pytest.mark.parametrize("strategy", ["ddp", "ddp_spawn"])
def test_two_ranks_read_each_file_once(strategy, s3, tmp_path):
    bucket, script = s3.bucket(photos(12)), Path(__file__).with_name("ranks.py")
    command = [sys.executable, script, strategy, f"s3://{bucket}/photos", json.dumps(s3.options)]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    first, second = (json.loads((tmp_path / f"{rank}.json").read_text()) for rank in range(2))
    assert len(first) == len(second)
    assert sorted(first + second) == sorted(f"s3://{bucket}/{key}" for key in photos(12))
    assert 12 <= s3.count(*READS) < 24
    assert list(tmp_path.rglob("*.ckpt"))
    assert not any(SECRET.encode() in data for data in files_of(tmp_path).values())


def test_the_manuals_examples_run(s3, local, monkeypatch):
    s3.backend.create_bucket("pets", "us-east-1")
    for key, data in (files_of(local) | {"photos.zip": zipped(files_of(local))}).items():
        s3.backend.put_object("pets", key, data)
    for name, value in zip(("S3_ENDPOINT", "S3_KEY", "S3_SECRET"), s3.options.values(), strict=True):
        monkeypatch.setenv(name, value)
    page = Path(__file__).parents[2].joinpath("docs", "remote.md").read_text()
    exec("\n".join(re.findall(r"```py\n(.*?)```", page, re.DOTALL)), names := {})
    assert [len(names[each]) for each in ("photos", "packed", "objects")] == [7, 7, 6]
