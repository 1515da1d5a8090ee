import copy
import pickle
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from lightning.pytorch.utilities.data import extract_batch_size
from omegaconf import OmegaConf
from PIL import Image
from torchvision.transforms import v2

import tvdata
from tests.helpers import as_float, assert_within, noise, render, run
from tvdata import Pipeline, engine
from tvdata import transforms as T
from tvdata.render import torch as reference

RANDOM = [T.RandomResizedCrop((5, 6)), T.RandomHorizontalFlip()]
IMAGE = noise(9, 12)


def samples(count=3, **columns):
    return [
        {"image": noise(9, 12, seed=row), **{key: values[row] for key, values in columns.items()}}
        for row in range(count)
    ]


def assert_equal(actual, expected):
    torch.testing.assert_close(actual, expected, atol=0, rtol=0)


def test_a_batch_is_a_plain_dict_that_says_where_it_came_from():
    given = [{"image": noise(8, 12), "label": 3}, {"image": noise(16, 6), "label": np.uint8(1)}]
    batch = Pipeline([T.Resize((4, 3)), T.RandomHorizontalFlip(1)])(given, indices=[7, 2])
    assert type(batch) is dict
    assert list(batch) == ["image", "label", "tvdata"]
    assert_equal(batch["label"], torch.tensor([3, 1]))
    expected = {
        "index": [7, 2],
        "filler": [False, False],
        "size": [[4, 3], [4, 3]],
        "original_size": [[8, 12], [16, 6]],
        "to_original": [[[-4.0, 0, 12], [0, 2, 0], [0, 0, 1]], [[-2, 0, 6], [0, 4, 0], [0, 0, 1]]],
    }
    torch.testing.assert_close(batch["tvdata"], {key: torch.tensor(each) for key, each in expected.items()})


@pytest.mark.parametrize(
    ("sample", "fields", "expected"),
    [
        (IMAGE, None, {}),
        ((IMAGE,), None, {}),
        ((IMAGE, 4), None, {"label": [4]}),
        ([IMAGE, 4], {"image": {"max_value": 255}}, {"label": [4]}),
        ((IMAGE, 0.5), {"label": "keep"}, {"label": [0.5]}),
        ((IMAGE, {"label": 4, "id": 9}), None, {"label": [4], "id": [9]}),
        ((9, IMAGE, 4), {"id": "keep", "image": "image", "y": "label"}, {"id": [9], "y": [4]}),
    ],
)
def test_a_tuple_takes_its_keys_from_the_fields(sample, fields, expected):
    batch = run([], [sample], fields=fields)
    assert_within(batch.pop("image")[0], as_float(IMAGE), 1e-3)
    assert {key: value.tolist() for key, value in batch.items() if key != "tvdata"} == expected


@pytest.mark.parametrize(
    "stack",
    [
        np.stack,
        lambda images: torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2),
        lambda images: torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2).contiguous(),
        list,
    ],
    ids=["array", "channels last", "contiguous", "list"],
)
def test_a_stacked_dict_equals_its_samples(stack):
    listed = samples(label=[2, 0, 1], meta=[{"id": n} for n in range(3)])
    stacked = {
        "image": stack([sample["image"] for sample in listed]),
        "label": torch.tensor([2, 0, 1]),
        "meta": {"id": torch.arange(3)},
    }
    torch.testing.assert_close(run(RANDOM, stacked), run(RANDOM, listed))


def test_a_batch_can_go_through_another_pipeline():
    flip, given = [T.RandomHorizontalFlip(1)], samples(label=[2, 0, 1])
    twice = run(flip, run(flip, given))
    torch.testing.assert_close(twice, run([], given) | {"tvdata": twice["tvdata"]})


def test_image_fields_share_their_draws_whatever_their_type(tmp_path):
    Image.fromarray(IMAGE).save(tmp_path / "a.png")
    forms = {"pil": Image.fromarray(IMAGE), "floats": as_float(IMAGE), "file": tmp_path / "a.png"}
    batch = run(RANDOM, [{"image": IMAGE, **forms}] * 4, fields=dict.fromkeys(forms, "image"))
    for key in forms:
        assert_within(batch[key], batch["image"], 0.01)


def test_a_field_can_have_its_own_range_layout_and_normalisation():
    own = {"kind": "image", "max_value": 510, "layout": "chw", "normalize": None}
    given = [{"image": IMAGE, "raw": IMAGE.transpose(2, 0, 1)}]
    batch = run([], given, fields={"raw": own}, normalize={"mean": 0.5, "std": [1, 2, 4]})
    assert_within(batch["raw"][0], as_float(IMAGE) / 2, 1e-3)
    assert_within(batch["image"][0], v2.Normalize([0.5] * 3, [1, 2, 4])(as_float(IMAGE)), 1e-3)


def test_label_vectors_become_float32_whatever_the_images_dtype():
    batch = run([], samples(2, label=[[0, 257], np.array([0.25, 0.75])]), dtype="bfloat16")
    assert batch["image"].dtype == torch.bfloat16
    assert_equal(batch["label"], torch.tensor([[0, 257], [0.25, 0.75]]))


@pytest.mark.parametrize("dtype", [torch.bool, torch.int8, torch.int64, torch.bfloat16, torch.float64])
def test_kept_tensors_come_out_bit_for_bit(dtype):
    values = (torch.randn(3, 2, 5, generator=torch.Generator().manual_seed(0)).double() * 30).to(dtype)
    assert_equal(run(RANDOM, samples(extra=values), dtype="float16")["extra"], values)


def test_kept_values_are_stacked_where_they_can_be():
    ragged, nested = [torch.ones(2), torch.ones(3)], [{"a": {"b": 1}, "c": "x"}, {"a": {"b": 2}, "c": "y"}]
    given = samples(2, path=["a", "b"], ragged=ragged, nested=nested, weight=[0.1, 0.2], some=[None, 1])
    batch = run([], given)
    assert (batch["path"], batch["nested"]["c"], batch["some"]) == (["a", "b"], ["x", "y"], [None, 1])
    assert_equal(batch["ragged"], ragged)
    assert_equal(batch["nested"]["a"]["b"], torch.tensor([1, 2]))
    assert batch["weight"].tolist() == [0.1, 0.2]


@pytest.mark.parametrize("values", [[2**63 + 1, 1], [2**53 + 1, 0.5], [2**80, 1], [[2**63 + 1, 1]] * 2])
def test_kept_integers_are_never_rounded(values):
    kept = run([], samples(2, hash=values))["hash"]
    assert (kept.tolist() if isinstance(kept, torch.Tensor) else kept) == values


def test_an_undeclared_image_is_kept_with_one_warning():
    pipeline, given = Pipeline(RANDOM), [{"image": IMAGE, "depth": IMAGE[..., 0]}]
    with pytest.warns(UserWarning, match="'depth'") as caught:
        batches = [pipeline(given), pipeline(given)]
    assert sum("'depth'" in str(each.message) for each in caught) == 1
    assert_equal(batches[1]["depth"][0], torch.from_numpy(IMAGE[..., 0]))


@pytest.mark.parametrize("stacked", [False, True])
@pytest.mark.parametrize("transforms", [[], RANDOM], ids=["none", "random"])
def test_a_batch_shares_no_memory_with_its_input(transforms, stacked):
    row = {"image": as_float(IMAGE), "label": torch.ones(4), "extra": torch.ones(2)}
    given = {key: value[None] for key, value in row.items()} if stacked else [row]
    before = copy.deepcopy(given)
    batch = Pipeline(transforms)(given)
    for key in row:
        batch[key].fill_(-1)
    assert_equal(given, before)


def test_without_indices_samples_are_counted():
    pipeline, given = Pipeline(RANDOM), samples()
    first, named, second = pipeline(given), pipeline(given, indices=torch.arange(3, 6)), pipeline(given)
    assert not torch.equal(first["image"], second["image"])
    assert_equal(second, named)


def test_a_pickled_pipeline_carries_on():
    pipeline = Pipeline(RANDOM, normalize="imagenet", dtype=torch.float16, seed=5)
    pipeline(samples())
    assert_equal(pickle.loads(pickle.dumps(pipeline))(samples()), pipeline(samples()))


def test_threads_can_share_a_pipeline():
    def batch(epoch):
        return pipeline(samples(), indices=range(3), epoch=epoch)

    pipeline = Pipeline(RANDOM)
    expected = [batch(epoch) for epoch in range(12)]
    with ThreadPoolExecutor(3) as pool:
        assert_equal(list(pool.map(batch, range(12))), expected)


def test_arguments_may_come_from_a_config():
    plain = {"fields": {"image": {"max_value": 300}}, "normalize": {"mean": [0.1, 0.2, 0.3], "std": 0.5}}
    config = OmegaConf.create(plain | {"size": [4, 5]})
    batch = run([T.Resize(config.pop("size"))], samples(), **config)
    assert_equal(batch, run([T.Resize((4, 5))], samples(), **plain))


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"transforms": [T.Resize]}, TypeError, "Make an instance"),
        ({"transforms": [v2.Resize(4)]}, TypeError, r"class of that name in tvdata\.transforms"),
        ({"transforms": [torch.sigmoid]}, TypeError, "Batched"),
        ({"transforms": {"crop": {"size": 4}}}, TypeError, "_target_"),
        ({"normalize": "imagnet"}, ValueError, "Did you mean 'imagenet'"),
        ({"normalize": {"mean": 0.5}}, ValueError, "normalize must be None, 'imagenet' or"),
        ({"normalize": {"mean": 0, "std": 0}}, ValueError, "std must be above 0"),
        ({"normalize": {"mean": [0] * 3, "std": [1] * 2}}, ValueError, "3 means but 2 stds"),
        ({"memory_format": "nhwc"}, ValueError, "channels_last, channels_last_3d, contiguous"),
        ({"dtype": torch.uint8}, ValueError, "dtype='uint8' is not valid"),
        ({"seed": 0.5}, TypeError, "seed must be an integer"),
        ({"backend": "nunba"}, ValueError, "Did you mean 'numba'"),
        ({"fields": ["image"]}, TypeError, "fields must map keys to kinds"),
        ({"fields": {"x": "imgae"}}, ValueError, r"fields\['x'\].*Did you mean 'image'"),
        ({"fields": {"x": "video"}}, ValueError, "'video' is not supported"),
        ({"fields": {"image": {"max_val": 1}}}, ValueError, "Did you mean 'max_value'"),
    ],
)
def test_bad_arguments_are_refused_at_construction(arguments, error, message):
    with pytest.raises(error, match=message):
        Pipeline(**{"transforms": [], **arguments})


@pytest.mark.parametrize(
    ("given", "error", "message"),
    [
        ([], ValueError, "at least one sample"),
        (torch.zeros(2, 3, 4, 4), TypeError, "a stacked dict such as"),
        ({"image": IMAGE, "label": 1}, TypeError, r"pass \[sample\]"),
        ({"image": IMAGE[None], "label": [1, 2]}, ValueError, "differ in length"),
        ([{"img": IMAGE}], ValueError, r"fields=\{'img': 'image'\}"),
        ([(IMAGE, 1, 2)], ValueError, "tuple of 3 values"),
        ([{"image": IMAGE, "tvdata": 1}], ValueError, "'tvdata' is reserved"),
        ([IMAGE, IMAGE[:5]], ValueError, "sample 0 is 9x12 and sample 1 is 5x12.*Resize"),
        ([IMAGE, IMAGE[..., :2]], ValueError, "Sample 1.*2 channel.*3 in sample 0"),
        ([{"image": IMAGE}, {}], ValueError, "Sample 1, key 'image': the value is missing"),
        ([IMAGE[:0]], ValueError, "the image is empty"),
        ([IMAGE[None]], ValueError, "2 or 3 dimensions"),
        ([IMAGE.astype(np.int64)], TypeError, "not int64.*max_value"),
        ([torch.zeros(20, 20, 3)], ValueError, "read as CHW.*'layout': 'hwc'"),
        ([np.zeros((3, 20, 20))], ValueError, "read as HWC.*'layout': 'chw'"),
        (["no-such-photo.jpg"], tvdata.SampleError, r"no-such-photo\.jpg"),
        ([(IMAGE, "cat")], TypeError, "key 'label'.*not 'cat'.*'keep'"),
        ([(IMAGE, 0.5)], TypeError, r"class index.*not 0\.5"),
        ([(IMAGE, 1), (IMAGE,)], ValueError, "Sample 1, key 'label': the label is missing"),
        ([(IMAGE, 1), (IMAGE, [0, 1])], ValueError, "all samples an index, or all a vector"),
    ],
)
def test_bad_samples_are_named_with_a_remedy(given, error, message):
    with pytest.raises(error, match=message):
        Pipeline([])(given)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"indices": [0]}, "indices must be 3 integers"),
        ({"indices": [0.5, 1, 2]}, "indices must be 3 integers"),
        ({"epoch": -1}, "epoch must be an integer of at least 0"),
        ({"normalize": {"mean": 128, "std": 64}}, "mean.*255"),
        ({"normalize": {"mean": [0, 0], "std": 1}}, "normalize has 2 values, but 'image' has 3"),
    ],
)
def test_options_that_do_not_fit_the_samples_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        run([], samples(), **options)


def test_a_transform_cannot_be_called_on_a_sample():
    with pytest.raises(TypeError, match=r"Resize plans whole batches.*Pipeline"):
        T.Resize(4)(IMAGE)


def _render_wrongly(*arguments):
    arguments[-1].fill_(0.5)


def _fail_to_build(*arguments):
    raise OSError("no compiler")


@pytest.mark.parametrize(
    ("module", "cause"),
    [
        (None, "cannot run"),
        (SimpleNamespace(check=reference.check, run=_fail_to_build), "no compiler"),
        (SimpleNamespace(check=reference.check, run=_render_wrongly), "disagrees with the reference"),
    ],
    ids=["missing", "does not build", "wrong"],
)
def test_auto_falls_back_to_torch_with_one_warning(monkeypatch, module, cause):
    monkeypatch.setitem(sys.modules, "tvdata.render.numba", module)
    monkeypatch.setattr(engine, "_choice", cache(engine._choice.__wrapped__))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        batches = [Pipeline(RANDOM)(samples()) for _ in range(2)]
    (warning,) = caught
    assert "numba backend is not usable" in str(warning.message)
    assert cause in str(warning.message)
    assert_equal(batches, [Pipeline(RANDOM, backend="torch")(samples())] * 2)


@pytest.mark.parametrize("name", ["numba", "triton"])
def test_a_named_backend_that_cannot_run_is_an_error(monkeypatch, name):
    monkeypatch.setitem(sys.modules, f"tvdata.render.{name}", None)
    with pytest.raises(RuntimeError, match=f"backend='{name}' cannot run.*Use backend='auto' or 'torch'"):
        render([], IMAGE, name)


def test_imports_point_one_way():
    script = """
import sys
import tvdata

def loads_none(name, *unwanted):
    getattr(tvdata, name)
    assert not (found := set(unwanted) & set(sys.modules)), f"tvdata.{name} imports {found}"

sys.modules["hydra"] = None
assert "torch" not in sys.modules
loads_none("transforms", "tvdata.render", "tvdata.packing", "tvdata.engine")
loads_none("Pipeline", "lightning", "tvdata.loading", "numba", "omegaconf", "torchvision")
loads_none("sources", "lightning")
loads_none("DataModule", "tvdata.cli", "tvdata.render.numba", "tvdata.render.triton")
"""
    finished = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr


def test_text_comes_first_so_that_lightning_finds_one_batch_size(recwarn):
    samples = [{"image": noise(4, 4), "meta": {"tags": ["a", "b"]}, "name": "x"}] * 3
    assert extract_batch_size(tvdata.Pipeline([], backend="torch")(samples)) == 3
    assert not recwarn


@pytest.mark.parametrize("image", ["a.jpg", Path("a.jpg"), b"\xff\xd8", Image.new("RGB", (4, 4))])
def test_one_image_outside_a_list_is_refused_with_the_remedy(image):
    with pytest.raises(TypeError, match=r"For one image or file, pass \[image\]"):
        Pipeline([])(image)
