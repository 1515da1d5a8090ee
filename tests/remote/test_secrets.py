"""No credential reaches what is shown or saved."""

import copy
import gc
import pickle
import traceback

import fsspec
import lightning as L
import numpy as np
import pytest
from fsspec.implementations.memory import MemoryFileSystem

from tests.remote.stores import KEY, SECRET, assert_same, epoch, files_of, module
from tvdata import sources
from tvdata.cli.models import SmallClassifier
from tvdata.errors import SampleError
from tvdata.io import storage
from tvdata.io.remote import urls

PASS = "sesame-1234"


def told(error):
    return "".join(traceback.format_exception(error))


def assert_clean(folder, *secrets):
    files = files_of(folder)
    assert files
    assert [name for name, data in files.items() if any(each.encode() in data for each in secrets)] == []


@pytest.mark.parametrize(
    ("url", "name"),
    [
        ("s3://bucket/a/../b/", "s3://bucket/b"),
        ("s3://bucket/what?.jpg", "s3://bucket/what?.jpg"),
        ("ftp://me:se/sa@me@127.0.0.1:21/a", "ftp://127.0.0.1:21/a"),
        ("https://sesame@127.0.0.1/a@2x.png", "https://127.0.0.1/a@2x.png"),
        ("http://127.0.0.1:80/a@2x.png", "http://127.0.0.1:80/a@2x.png"),
        ("http://[::1]:80/a", "http://[::1]:80/a"),
        ("abfs://container@account/a", "abfs://container@account/a"),
        ("simplecache::s3://bucket/a", "s3://bucket/a"),
        ("zip::s3://bucket/a.zip", "zip+s3://bucket/a.zip!"),
        ("zip://b/c::sftp://me:sesame@127.0.0.1/a.zip", "zip+sftp://127.0.0.1/a.zip!/b/c"),
        ("tar://c!/d::/x!/a.tar", "tar+file:///x%21/a.tar!/c!/d"),
    ],
)
def test_names(url, name):
    assert urls.parse(url).name == urls.parse(name).name == name
    assert "sesame" not in urls.redact(f"Cannot read '{url}'.")
    assert urls.redact(name) == name


def test_a_run_saves_none(s3, local, tmp_path):
    source = sources.ImageFolder(f"s3://{s3.bucket(files_of(local))}/photos", storage_options=s3.options)
    data = module(source, cache=tmp_path / "cache", val_fraction=0.3)
    model = SmallClassifier(source.classes, width=2)
    model.hparams["source"] = source  # As `save_hyperparameters` does with any argument.
    options = {"accelerator": "cpu", "enable_progress_bar": False, "enable_model_summary": False}
    L.Trainer(
        max_epochs=1, default_root_dir=tmp_path, logger=L.pytorch.loggers.CSVLogger(tmp_path), **options
    ).fit(model, data)
    assert list(tmp_path.rglob("*.ckpt"))
    assert_clean(tmp_path, KEY, SECRET)
    assert SECRET not in f"{source!r} {vars(source)} {source[0]} {data!r}"


def test_a_copy_works_and_a_stored_pickle_says_what_it_lacks(s3, local):
    source = sources.ImageFolder(f"s3://{s3.bucket(files_of(local))}/photos", storage_options=s3.options)
    image, stored, other = source[0]["image"], pickle.dumps(source), copy.deepcopy(source)
    del source
    assert np.array_equal(other[0]["image"], image)
    del other
    gc.collect()
    with pytest.raises(SampleError, match="pickled without its credentials"):
        pickle.loads(stored)[0]


def test_a_librarys_error_is_stripped_of_the_options():
    class Chatty(MemoryFileSystem):
        def info(self, path):
            raise RuntimeError(f"rejected {self.storage_options['login']}")

    fsspec.register_implementation("chatty", Chatty, clobber=True)
    options = {"login": {"token": PASS}}
    with pytest.raises(OSError, match=r"RuntimeError: rejected .*\*\*\*.*chatty://a") as caught:
        sources.ImageFolder("chatty://a", storage_options=options)
    assert PASS not in told(caught.value)
    assert caught.value.__context__ is None


def test_a_login_in_the_url_is_used_and_not_shown(web, local, tmp_path):
    table = sources.Table(f"http://me:{PASS}@{web}/labels.csv")
    assert_same(epoch(module(table, cache=tmp_path)), epoch(sources.Table(local / "labels.csv")))
    assert table[0]["path"] == f"http://{web}/./photos/cat/0.jpg"
    assert PASS not in repr(table)
    assert PASS.encode() not in pickle.dumps(table)
    assert_clean(tmp_path, PASS)
    url = f"http://me:{PASS}@{web}/lables.csv"
    with pytest.raises(FileNotFoundError, match="csv' does not exist") as caught:
        sources.Table(url)
    assert PASS not in told(caught.value)


def test_signed_urls_in_a_table_stay_apart_and_are_not_shown(web, local, tmp_path):
    files = ["/pairs/images/0.jpg", "/pairs/images/1.jpg", "/gone.jpg"]
    urls = [f"http://{web}/get?pass={PASS}&file={file}" for file in files] + [
        f"http://{web}/a.jpg?pass=wrong-99"
    ]
    (tmp_path / "t.csv").write_text("\n".join(["image", *urls]))
    table = sources.Table(tmp_path / "t.csv")
    for index in range(2):
        assert np.array_equal(table[index]["image"], sources.ImageFile(f"{local}{files[index]}").load())
        assert PASS not in table[index]["path"]
    for index, message in [(2, "No such file"), (3, "403.*Check the credentials")]:
        with pytest.raises(SampleError, match=message) as caught:
            table[index]
        assert PASS not in told(caught.value)
        assert "wrong-99" not in told(caught.value)
    file = sources.ImageFile(urls[0])
    assert file.size == (24, 32)
    assert PASS not in f"{file} {file!r} {file.path}"


def test_http_is_not_listed(web):
    with pytest.raises(OSError, match="HTTP has no folders"):
        sources.ImageFolder(f"http://{web}/photos")
    url = f"http://{web}/photos?pass={PASS}"
    with pytest.raises(ValueError, match="a folder with a query") as caught:
        sources.ImageFolder(url)
    assert PASS not in told(caught.value)
    table = sources.Table(f"http://{web}/labels.csv", storage_options={"params": {"pass": PASS}})
    assert storage.isfile(table[0]["path"])
