import struct
from pathlib import Path

import numpy as np
import pytest
from hydra import compose, initialize_config_module
from hydra.utils import instantiate
from PIL import Image


@pytest.mark.parametrize("splits, counts", [(["train"], [9, 1]), (["train", "val"], [10, 10])])
@pytest.mark.parametrize(
    "name, paths, key",
    [
        ("table", ["file=m.csv"], "label"),
        ("masks", ["images=i", "masks=m"], "mask"),
        ("arrays", ["images=x.npy", "labels=y.npy"], "label"),
        ("idx", ["images=x", "labels=y"], "label"),
    ],
)
def test_a_tenth_is_held_out_unless_val_is_named(tmp_path, monkeypatch, name, paths, key, splits, counts):
    monkeypatch.chdir(tmp_path)
    for folder in "im":
        Path(folder).mkdir()
        for number in range(10):
            Image.fromarray(np.zeros((8, 8), np.uint8)).save(f"{folder}/{number}.png")
    Path("m.csv").write_text("image,label\n" + "".join(f"i/{n}.png,{n % 2}\n" for n in range(10)))
    Path("x").write_bytes(struct.pack(">4I640x", 2051, 10, 8, 8))
    Path("y").write_bytes(struct.pack(">2I10x", 2049, 10))
    np.save("x.npy", np.zeros((10, 8, 8, 3), np.uint8))
    np.save("y.npy", np.arange(10) % 2)
    overrides = [f"data={name}", "augment.size=8", "data.num_workers=0", "data.backend=torch"]
    with initialize_config_module("tvdata.conf", version_base="1.3"):
        cfg = compose("config", overrides + [f"data.{split}.{path}" for split in splits for path in paths])
    data = instantiate(cfg.data)
    assert [sum(len(batch[key]) for batch in data.batches(split)) for split in ("train", "val")] == counts
