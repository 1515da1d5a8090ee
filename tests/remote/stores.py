"""Datasets, and the stores on this machine that tests copy them to."""

import io
import json
import logging
import struct
import tarfile
import uuid
import zipfile

import fsspec
import numpy as np
import torch
from PIL import Image

import tvdata
from tests.helpers import noise
from tvdata import sources
from tvdata import transforms as T

KEY, SECRET = "AKIAMADEUPFORTESTS00", "made-up/secret+for-the-tests"


def encoded(pixels, kind="JPEG"):
    Image.fromarray(pixels).save(file := io.BytesIO(), kind)
    return file.getvalue()


def write_datasets(root):
    """Write six photos in every format that has a source."""
    files, images, objects, rows = {}, [], [], ["image,label,ids"]
    for n in range(6):
        name, photo = ["cat", "dög"][n % 2], encoded(noise(24, 32, seed=n))
        for folder in (f"photos/{name}", "yolo/images/train", "voc/JPEGImages", "pairs/images"):
            files[f"{folder}/{n}.jpg"] = photo
        files[f"pairs/masks/{n}.png"] = encoded(
            np.repeat(np.arange(24, dtype=np.uint8) // 8 + n, 32).reshape(24, 32), "PNG"
        )
        files[f"yolo/labels/train/{n}.txt"] = f"{n % 2} 0.5 0.5 0.{n + 2} 0.5\n" if n else ""
        corners = f"<xmin>{n + 1}</xmin><ymin>2</ymin><xmax>20</xmax><ymax>21</ymax>"
        thing = f"<object><name>{name}</name><bndbox>{corners}</bndbox></object>"
        files[f"voc/Annotations/{n}.xml"] = f"<annotation>{thing}</annotation>"
        images.append({"id": n, "file_name": f"{name}/{n}.jpg", "height": 24, "width": 32})
        objects.append({"id": n, "image_id": n, "category_id": 1, "bbox": [n, 1, 9, 9]})
        rows.append(f"./photos/{name}/{n}.jpg,{name},pairs/masks/{n}.png")
    files["photos/cat/.hidden.jpg"] = files["photos/__MACOSX/0.jpg"] = "no image"
    files["photos/cat/deep/a b.png"] = encoded(noise(20, 20), "PNG")
    files["yolo/data.yaml"] = "train: ../images/train\nnames: [cat, dog]\n"
    files["voc/ImageSets/Main/train.txt"] = "4\n0\n1\n3\n"
    coco = {"images": images, "annotations": objects, "categories": [{"id": 1, "name": "pet"}]}
    files["coco.json"], files["labels.csv"] = json.dumps(coco), "\n".join(rows)
    files["images.idx"] = struct.pack(">4I", 0x803, 3, 8, 8) + noise(8, 8).tobytes()
    for path, data in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(data.encode() if isinstance(data, str) else data)
    np.save(root / "images.npy", np.stack([noise(8, 8, seed=n) for n in range(6)]))
    np.save(root / "labels.npy", np.arange(6) % 2)
    return root


SOURCES = {
    "folder": lambda at, **options: sources.ImageFolder(at("photos"), **options),
    "table": lambda at, **options: sources.Table(at("labels.csv"), columns={"ids": "mask"}, **options),
    "masks": lambda at, **options: sources.MaskFolder(at("pairs/images"), at("pairs/masks"), **options),
    "coco": lambda at, **options: sources.Coco(at("photos"), at("coco.json"), **options),
    "voc": lambda at, **options: sources.Voc(at("voc"), annotations="Annotations", **options),
    "yolo": lambda at, **options: sources.Yolo(at("yolo/data.yaml"), **options),
    "idx": lambda at, **options: sources.Idx(at("images.idx"), **options),
}


def files_of(root):
    return {
        path.relative_to(root).as_posix(): path.read_bytes() for path in root.rglob("*") if path.is_file()
    }


def zipped(files, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(file := io.BytesIO(), "w", method) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return file.getvalue()


def tarred(root, mode):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode=mode) as archive:
        archive.add(root, ".")
    return file.getvalue()


def in_memory(files):
    """Return the URL of a new folder in fsspec's memory that holds `files`."""
    url = f"memory://{uuid.uuid4().hex}"
    fsspec.filesystem("memory").pipe({f"{url}/{name}": data for name, data in files.items()})
    return url


def module(source, **options):
    transforms = [T.RandomResizedCrop(16), T.RandomHorizontalFlip()]
    options = {"batch_size": 4, "num_workers": 2, "backend": "torch", "seed": 0} | options
    return tvdata.DataModule(train=source, **{"train_transforms": transforms} | options)


def epoch(data):
    """Return the tensors of an epoch's finished batches, of a source or of a data module."""
    data = data if isinstance(data, tvdata.DataModule) else module(data)
    batches = (data.on_after_batch_transfer(packed, 0) for packed in data.train_dataloader())
    return [{key: each for key, each in batch.items() if torch.is_tensor(each)} for batch in batches]


def assert_same(first, second):
    assert first
    torch.testing.assert_close(first, second, rtol=0, atol=0)


class S3(logging.Handler):
    """moto's server on the loopback interface.

    Attributes:
        requests: The line that it has logged for each.
    """

    def __init__(self):
        from moto.server import ThreadedMotoServer

        super().__init__()
        self.requests, self.server = [], ThreadedMotoServer("127.0.0.1", 0, verbose=False)
        self.server.start()
        self.endpoint = f"http://127.0.0.1:{self.server.get_host_and_port()[1]}"
        self.options = {"endpoint_url": self.endpoint, "key": KEY, "secret": SECRET}

    def emit(self, record):
        self.requests.append(record.getMessage())

    @property
    def backend(self):
        from moto.core import DEFAULT_ACCOUNT_ID
        from moto.s3.models import s3_backends

        return s3_backends[DEFAULT_ACCOUNT_ID]["aws"]

    def bucket(self, files):
        """Return the name of a new bucket that holds `files`."""
        self.backend.create_bucket(name := f"b{uuid.uuid4().hex[:12]}", "us-east-1")
        for key, data in files.items():
            self.backend.put_object(name, key, data)
        return name

    def deny(self, bucket, key):
        rule = {"Effect": "Deny", "Principal": "*", "Action": "s3:GetObject"}
        policy = {"Version": "2012-10-17", "Statement": [rule | {"Resource": f"arn:aws:s3:::{bucket}/{key}"}]}
        self.backend.put_bucket_policy(bucket, json.dumps(policy).encode())

    def count(self, *words):
        return sum(all(word in line for word in words) for line in self.requests)
