"""Every source gives from every kind of store what it gives from a local folder."""

import asyncio
import io
import random
import tarfile
import zipfile

import fsspec
import numpy as np
import pytest
from fsspec.asyn import AsyncFileSystem
from fsspec.implementations.memory import MemoryFileSystem
from torch.utils.data import ConcatDataset, Subset

from tests.helpers import noise
from tests.remote.stores import (
    SOURCES,
    assert_same,
    encoded,
    epoch,
    files_of,
    in_memory,
    module,
    tarred,
    zipped,
)
from tvdata import sources
from tvdata import transforms as T
from tvdata.errors import SampleError
from tvdata.io import storage
from tvdata.io.lazy import Area
from tvdata.loading.identities import Identities

STORES = ["memory", "zip", "tar", "tar.gz", "cached", "file", "s3"]
STORES += [pytest.param("zip on s3", marks=pytest.mark.slow)]


@pytest.fixture(params=STORES)
def store(request, local, tmp_path):
    """What turns a path in the datasets into a URL, and the options for it."""
    files, kind = files_of(local), request.param
    if "s3" in kind:
        s3 = request.getfixturevalue("s3")
        if kind == "s3":
            return f"s3://{s3.bucket(files)}/{{}}".format, s3.options
        return f"zip://{{}}::s3://{s3.bucket({'a.zip': zipped(files)})}/a.zip".format, {"s3": s3.options}
    if kind.startswith(("zip", "tar")):
        data = zipped(files) if "zip" in kind else tarred(local, "w:gz" if "gz" in kind else "w")
        (path := tmp_path / "wow!" / "data").parent.mkdir()
        path.write_bytes(data)
        return f"{kind[:3]}://{{}}::{path}".format, None
    if kind == "cached":
        return f"simplecache::{in_memory(files)}/{{}}".format, {
            "simplecache": {"cache_storage": str(tmp_path)}
        }
    return f"{f'file://{local}' if kind == 'file' else in_memory(files)}/{{}}".format, None


@pytest.mark.parametrize("name", SOURCES)
def test_batches_equal_those_of_local_files(name, store, local):
    at, options = store
    here, there = SOURCES[name](local.joinpath), SOURCES[name](at, storage_options=options)
    assert (len(there), there.classes) == (len(here), here.classes)
    assert_same(epoch(there), epoch(here))
    assert np.array_equal(there[-1]["image"], here[-1]["image"])


def test_a_samples_path_can_be_opened_and_given_as_a_root(store, local):
    at, options = store
    folder = sources.ImageFolder(at("photos"), storage_options=options)
    assert np.array_equal(sources.ImageFile(folder[0]["path"]).load(), folder[0]["image"])
    assert sources.ImageFolder(folder.root, storage_options=options)[0]["path"] == folder[0]["path"]


def test_splits_are_those_of_local_files(local):
    here, there = (
        SOURCES["folder"](at) for at in (local.joinpath, f"{in_memory(files_of(local))}/{{}}".format)
    )
    assert_same(*(epoch(module(each, val_fraction=0.3)) for each in (here, there)))


def test_the_ids_of_samples_do_not_depend_on_the_working_folder(local, tmp_path, monkeypatch):
    splits = {"train": SOURCES["folder"](local.joinpath)}
    splits["val"] = sources.ImageFolder(f"{in_memory(files_of(local))}/photos")
    before = Identities(splits).of("val")
    monkeypatch.chdir(tmp_path)
    assert np.array_equal(Identities(splits).of("val"), before)


def test_local_and_remote_sources_can_be_joined(local):
    here, there = (
        SOURCES["folder"](at) for at in (local.joinpath, f"{in_memory(files_of(local))}/{{}}".format)
    )
    assert_same(*(epoch(ConcatDataset([here, Subset(each, [5, 1, 2])])) for each in (there, here)))


def test_a_local_table_may_list_urls_and_a_parquet_file_may_be_remote(local, tmp_path, s3):
    pandas, _ = pytest.importorskip("pandas"), pytest.importorskip("pyarrow")
    frame = pandas.read_csv(local / "labels.csv")
    expected = epoch(sources.Table(frame, root=local))
    bucket = s3.bucket(files_of(local) | {"labels.parquet": frame.to_parquet()})
    assert_same(epoch(sources.Table(f"s3://{bucket}/labels.parquet", storage_options=s3.options)), expected)
    frame["image"] = f"s3://{bucket}/" + frame["image"]
    frame.to_csv(tmp_path / "urls.csv")
    table = sources.Table(tmp_path / "urls.csv", storage_options=s3.options)
    assert_same(epoch(table), expected)
    assert table.column("label")[0] == "cat"


def test_a_source_of_ones_own_may_name_urls(local, tmp_path):
    (tmp_path / "a.zip").write_bytes(zipped(files_of(local)))

    class Photos(sources.Source):
        def __init__(self, form):
            self.form = form

        def __len__(self):
            return 6

        def record(self, index):
            image, mask = (self.form.format(path) for path in (f"images/{index}.jpg", f"masks/{index}.png"))
            return {"image": sources.ImageFile(image), "mask": sources.MaskFile(mask)}

    assert_same(epoch(Photos(f"zip://pairs/{{}}::{tmp_path}/a.zip")), epoch(Photos(f"{local}/pairs/{{}}")))


@pytest.mark.parametrize("kind", ["memory", "stored", "deflated", "tar"])
def test_a_large_file_reads_and_seeks_as_a_local_one(kind, tmp_path):
    data, draw = random.Random(0).randbytes(3_000_001), random.Random(1)
    method = zipfile.ZIP_STORED if kind == "stored" else zipfile.ZIP_DEFLATED
    url = in_memory({"a": data}) + "/a"
    url = (
        url if kind == "memory" else f"zip://a::{in_memory({'z': zipped({'b': b'1', 'a': data}, method)})}/z"
    )
    if kind == "tar":
        (tmp_path / "a").write_bytes(data)
        url = f"tar://a::{in_memory({'t': tarred(tmp_path, 'w')})}/t"
    with storage.open_file(storage.absolute(url)) as file:
        reference = io.BytesIO(data)
        for _ in range(200):
            move = draw.choice(
                [(0, 1), (70_000, 1), (draw.randrange(3_100_000), 0), (-draw.randrange(99), 2)]
            )
            count = draw.choice([0, 1, 9000, 300_000, -1])
            assert file.seek(*move) == reference.seek(*move)
            assert file.read(count) == reference.read(count)


@pytest.mark.parametrize("form", ["{}/videos", "zip://videos::{}/a.zip"])
def test_clips_equal_those_of_local_videos(form, tmp_path):
    videos = pytest.importorskip("tests.clips.videos")
    for number in range(4):
        videos.write(tmp_path / "videos" / "ab"[number % 2] / f"{number}.mp4", 20 + number)
    url = form.format(in_memory(files_of(tmp_path) | {"a.zip": zipped(files_of(tmp_path))}))
    there, here = (
        epoch(module(sources.VideoFolder(root), train_transforms=[T.RandomClip(4), T.RandomCrop(8)]))
        for root in (url, tmp_path / "videos")
    )
    assert_same(there, here)


def test_a_window_of_a_large_array_reads_a_part_of_it(tmp_path, monkeypatch):
    np.save(tmp_path / "0.npy", scene := noise(2500, 2500))
    url, sent, cat = in_memory(files_of(tmp_path)), [], MemoryFileSystem.cat_file

    def counted(*arguments, **keywords):
        sent.append(len(data := cat(*arguments, **keywords)))
        return data

    monkeypatch.setattr(MemoryFileSystem, "cat_file", counted)
    window = sources.ImageFile(f"{url}/0.npy")._load_area(Area(900, 700, 932, 732))
    assert np.array_equal(window, scene[900:932, 700:732])
    assert 0 < sum(sent) < scene.nbytes / 4


def test_a_zips_names_are_utf8_without_the_flag(tmp_path):
    data = zipped({"dXXg/1.png": encoded(noise(8, 8), "PNG")}).replace(b"dXXg", "dög".encode())
    (tmp_path / "a.zip").write_bytes(data)
    assert sources.ImageFolder(f"zip://::{tmp_path}/a.zip").classes == ["dög"]


def test_links_in_a_tar_file_are_followed(tmp_path):
    photo = encoded(noise(8, 8), "PNG")
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        (entry := tarfile.TarInfo("cat/1.png")).size = len(photo)
        archive.addfile(entry, io.BytesIO(photo))
        (link := tarfile.TarInfo("dog/2.png")).type, link.linkname = tarfile.SYMTYPE, "../cat/1.png"
        archive.addfile(link)
    folder = sources.ImageFolder(f"tar://::{tmp_path}/a.tar")
    assert folder.classes == ["cat", "dog"]
    assert np.array_equal(folder[1]["image"], noise(8, 8))


def test_a_damaged_member_is_named(tmp_path):
    data = bytearray(zipped({"cat/1.jpg": encoded(noise(32, 32))}, zipfile.ZIP_STORED))
    data[900] ^= 1
    (tmp_path / "a.zip").write_bytes(data)
    with pytest.raises(SampleError, match=r"a\.zip!/cat/1\.jpg': it cannot be unpacked: Bad CRC"):
        epoch(sources.ImageFolder(f"zip://::{tmp_path}/a.zip"))


@pytest.mark.parametrize(
    ("url", "error", "message"),
    [
        ("{memory}/fotos", FileNotFoundError, r"Did you mean 'memory://\w+/photos'"),
        ("{memory}/labels.csv", NotADirectoryError, "is a file"),
        ("zip://fotos::{zip}", FileNotFoundError, r"Did you mean '.*a\.zip!/photos'"),
        ("{zip}", NotADirectoryError, r"or 'zip://::.*a\.zip' for what is inside"),
        ("zip://{zip}", ValueError, "does not name its archive"),
        ("zip://::zip://b.zip::{zip}", ValueError, "a chain that cannot be read"),
        ("zip://::{zip}x", FileNotFoundError, r"a\.zipx"),
        ("zip://::{memory}/labels.csv", OSError, "not a zip file"),
        ("tar://::{memory}/labels.csv", OSError, "not a tar file"),
        ("nothing://a/b", OSError, "Protocol not known"),
    ],
)
def test_a_wrong_root_is_explained(url, error, message, local, tmp_path):
    (tmp_path / "a.zip").write_bytes(zipped(files_of(local)))
    with pytest.raises(error, match=message):
        sources.ImageFolder(url.format(memory=in_memory(files_of(local)), zip=tmp_path / "a.zip"))


def test_options_must_be_a_mapping(local):
    with pytest.raises(TypeError, match="storage_options= must be a mapping") as caught:
        sources.ImageFolder(local / "photos", storage_options="sesame")
    assert "sesame" not in str(caught.value)


def test_a_warning_points_at_the_caller(local):
    url = in_memory({"cat/1.jpg": b"", "2.jpg": b""})
    with pytest.warns(UserWarning, match="outside the class folders") as caught:
        sources.ImageFolder(url)
    assert caught[0].filename == __file__


def test_the_files_of_several_batches_are_asked_for_at_once():
    photo, waiting, peaks = encoded(noise(24, 32)), set(), []
    enough = asyncio.Event()

    class Gated(AsyncFileSystem):
        """Answers nobody until two batches' files have been asked for."""

        async def _info(self, path):
            return {"name": path, "type": "directory"}

        async def _find(self, path, **_):
            return {f"{path}/a/{n}.jpg": {"name": f"{n}.jpg", "type": "file"} for n in range(40)}

        async def _cat_file(self, path, start, end):
            waiting.add(path)
            peaks.append(path)
            if len(waiting) >= 16:
                enough.set()
            await asyncio.wait_for(enough.wait(), 5)
            return photo

    Gated.protocol = "gated"
    fsspec.register_implementation("gated", Gated, clobber=True)
    assert len(epoch(module(sources.ImageFolder("gated://x"), batch_size=8, num_workers=0))) == 5
    assert len(peaks) == len(waiting) == 40
