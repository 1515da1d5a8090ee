"""`tvdata predict` and `tvdata export`, and the three tasks that they and `tvdata fit` serve."""

import csv
import json
import os
import re
import shutil
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest
import torch
from lightning.pytorch import Trainer
from PIL import Image
from torchvision.transforms import v2

from tvdata import DataModule, Pipeline
from tvdata import transforms as T
from tvdata.cli import main, predict
from tvdata.cli.models import SmallClassifier, TimmClassifier
from tvdata.cli.shapes import Shapes
from tvdata.sources import ImageFolder

QUIET = ["trainer.accelerator=cpu", "trainer.enable_progress_bar=false", "data.num_workers=0"]
MEAN, STD = [0.2, 0.5, 0.7], [0.5, 0.2, 0.4]
SETTINGS = [
    "augment.size=12",
    "augment.crop_fraction=0.75",
    "augment.interpolation=bicubic",
    f"data.normalize={{mean:{MEAN},std:{STD}}}",
    "data.batch_size=8",
    "model.width=4",
]
TASKS = {
    "single": ["data.train.label=kind"],
    "multi": ["data.train.label=[light,wide]"],
    "regression": ["data.train.label=null", "data.train.columns={price:target}", "trainer.max_epochs=15"],
}


def run(command, *overrides):
    main([command, *QUIET, *map(str, overrides)])


def table(root):
    return ["data=table", f"data.train.file={root}/train.csv"]


def rows(file="out.csv"):
    with open(file, newline="", encoding="utf-8") as stream:
        return list(csv.reader(stream))


def numbers(found, start=2):
    return torch.tensor([[float(cell) for cell in row[start:]] for row in found])


def reference(checkpoint, paths, flip=False, mode="RGB"):
    """The model's outputs on files that Pillow and torchvision have prepared."""
    steps = [
        v2.ToImage(),
        v2.ToDtype(torch.float32, scale=True),
        v2.Resize(16, Image.BICUBIC),
        v2.CenterCrop(12),
    ]
    images = torch.stack([v2.Compose(steps)(Image.open(path).convert(mode)) for path in paths]).clamp(0, 1)
    images = v2.Normalize(MEAN, STD)(images) if mode == "RGB" else images
    with torch.no_grad():
        return SmallClassifier.load_from_checkpoint(checkpoint).eval()(images.flip(-1) if flip else images)


def close(actual, expected):
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-4)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """A table of 30 pictures from 10 patients. The price follows from the brightness, and one is missing."""
    root, rng, lines = tmp_path_factory.mktemp("data"), np.random.default_rng(0), []
    (root / "images").mkdir()
    for number in range(30):
        level, size = rng.integers(0, 150), rng.integers(14, 50, 2)
        pixels = level + rng.integers(0, 50, (*size, 3)) + np.linspace(0, 50, size[1])[:, None]
        Image.fromarray(pixels.astype(np.uint8)).save(root / "images" / f"{number:02}.png")
        kind, price = ["-1", "=cmd()", "c"][level // 50], "" if number == 4 else 5000 + 20 * level
        lines.append(f"images/{number:02}.png,{kind},{int(level > 75)},{number % 2},{price},{number // 3}\n")
    (root / "train.csv").write_text("image,kind,light,wide,price,patient\n" + "".join(lines))
    return root


@pytest.fixture(scope="module")
def trained(root):
    """Returns a task's checkpoint, which it trains once."""

    def checkpoint(task):
        if not (root / task).exists():
            with chdir(root):
                run(
                    "fit",
                    *table(root),
                    *SETTINGS,
                    "trainer.max_epochs=5",
                    *TASKS[task],
                    f"hydra.run.dir={task}",
                )
        return next((root / task).rglob("*.ckpt"))

    return checkpoint


def predicted(checkpoint, *overrides):
    run("predict", f"ckpt_path={checkpoint}", "predict.file=out.csv", *overrides)
    return rows()


def test_a_folder_is_scored_with_the_model_and_preprocessing_of_the_checkpoint(root, trained):
    shutil.copytree(root / "images", "new/deep/down")
    shutil.copy(root / "images/00.png", "new/loose.png")
    header, *found = predicted(trained("single"), "predict.root=new", "data.batch_size=7")
    assert header == ["path", "class", "-1", "'=cmd()", "c"]
    paths = [Path("new/loose.png").absolute(), *sorted(Path("new/deep/down").absolute().iterdir())]
    assert [row[0] for row in found] == list(map(str, paths))
    expected = reference(trained("single"), paths).softmax(1)
    close(numbers(found), expected)
    assert [row[1] for row in found] == [header[2 + each] for each in expected.argmax(1)]


def test_flipping_averages_the_probabilities_of_both_views(root, trained):
    _, *found = predicted(trained("single"), f"predict.root={root}/images", "predict.tta=flip")
    views = [
        reference(trained("single"), [row[0] for row in found], flip).softmax(1) for flip in (False, True)
    ]
    assert (views[0] - views[1]).abs().max() > 0.002
    close(numbers(found), sum(views) / 2)


@pytest.mark.slow
def test_several_labels_get_a_probability_each(root, trained):
    header, *found = predicted(trained("multi"), f"predict.root={root}/images")
    expected = reference(trained("multi"), [row[0] for row in found]).sigmoid()
    assert header == ["path", "class", "light", "wide"]
    close(numbers(found), expected)
    assert [row[1] for row in found] == [
        "|".join(np.array(header[2:])[row.numpy() > 0.5]) for row in expected
    ]


@pytest.mark.slow
def test_a_regression_learns_and_predicts_in_the_units_of_its_target(root, trained):
    header, *found = predicted(trained("regression"), f"predict.root={root}/images")
    assert header == ["path", "price"]
    close(values := numbers(found, 1), reference(trained("regression"), [row[0] for row in found]))
    prices = np.array([float(row[4] or "nan") for row in rows(root / "train.csv")[1:]])
    assert np.nanmean((values[:, 0].numpy() - prices) ** 2) < 0.5 * np.nanvar(prices)


@pytest.mark.slow
def test_grey_images_are_read_as_they_were_in_training(root):
    grey = ["data.train.mode=L", "data.normalize=null", "model.channels=1", "trainer.max_epochs=1"]
    run("fit", *table(root), *SETTINGS, *TASKS["single"], *grey)
    _, *found = predicted(checkpoint := next(Path().rglob("*.ckpt")), f"predict.root={root}/images")
    close(numbers(found), reference(checkpoint, [row[0] for row in found], mode="L").softmax(1))


@pytest.mark.slow
def test_a_test_table_without_labels_is_predicted_on_and_not_scored(root, capsys):
    shutil.copy(root / "images/00.png", "new.png")
    Path("test.csv").write_text("image,kind,patient\nnew.png,,9\n")
    data = [*table(root), *TASKS["single"], "data.train.columns={patient:label}", "data.test.file=test.csv"]
    with pytest.warns(UserWarning, match="data.test has no labels"):
        run("fit", *data, *SETTINGS, "trainer.max_epochs=1")
    checkpoint = re.search("checkpoint: (.*)", capsys.readouterr().out)[1]
    source = "{_target_:tvdata.sources.Table,file:test.csv,label:null,columns:{patient:label}}"
    for overrides in (
        [*data, "data.predict=test"],
        ["data.train=null", "data.val=null", f"data.predict={source}"],
    ):
        _, *found = predicted(checkpoint, *overrides)
        close(numbers(found), reference(checkpoint, ["new.png"]).softmax(1))


@pytest.mark.slow
def test_a_timm_model_is_rebuilt_and_data_without_paths_has_indices():
    data = ["data.train.count=8", "data.val.count=5"]
    run("fit", *data, "model=timm", "model.name=test_vit", "trainer.max_epochs=1")
    header, *found = predicted(checkpoint := next(Path().rglob("*.ckpt")), *data, "data.predict=val")
    assert [header[0], *(row[0] for row in found)] == ["index", *"01234"]
    images = Pipeline.from_checkpoint(checkpoint)(list(Shapes(5, seed=1)))["image"]
    close(numbers(found), TimmClassifier.load_from_checkpoint(checkpoint).eval()(images).softmax(1))


@pytest.mark.slow
def test_a_sweep_over_folds_gives_one_prediction_for_every_sample(root):
    data = [*table(root), *TASKS["single"], "data.groups=patient", "data.folds=5"]
    sweep = ["data.fold=0,1,2,3,4", "hydra.sweep.dir=folds", "trainer.max_epochs=1"]
    main(["fit", "-m", *QUIET, *data, *SETTINGS, *sweep])
    checkpoints, seen = sorted(Path("folds").rglob("*.ckpt")), []
    assert [path.parts[1] for path in checkpoints] == list("01234")
    for fold, checkpoint in enumerate(checkpoints):
        _, *found = predicted(checkpoint, *data, f"data.fold={fold}", "data.predict=val")
        close(numbers(found), reference(checkpoint, [row[0] for row in found]).softmax(1))
        seen.append([int(Path(row[0]).stem) for row in found])
    assert sorted(number for fold in seen for number in fold) == list(range(30))
    assert sum(len({number // 3 for number in fold}) for fold in seen) == 10
    with pytest.warns(UserWarning, match="checkpoint was trained on"):
        predicted(checkpoints[0], *data, "data.fold=1", "data.predict=val")


@pytest.mark.slow
def test_two_ranks_write_each_sample_once_and_a_skipped_one_keeps_its_row(root, trained, python):
    shutil.copytree(root / "images", "new")
    Path("new/10b.png").write_bytes(b"broken")
    ranks = [
        "trainer=ddp",
        "trainer.devices=2",
        "data.batch_size=4",
        "data.on_error=skip",
        "predict.root=new",
    ]
    python(
        "-m", "tvdata", "predict", *QUIET, *ranks, f"ckpt_path={trained('single')}", "predict.file=out.csv"
    )
    _, *found = rows()
    assert [Path(row[0]).name for row in found] == sorted(os.listdir("new"))
    assert found.pop(11)[1:] == [""] * 4
    close(numbers(found), reference(trained("single"), [row[0] for row in found]).softmax(1))


def test_a_failure_leaves_the_earlier_file(root, trained):
    Path("out.csv").write_text("earlier")
    shutil.copytree(root / "images", "new")
    Path("new/broken.png").write_bytes(b"broken")
    with pytest.raises(SystemExit, match=r"broken\.png"):
        predicted(trained("single"), "predict.root=new")
    checkpoint = torch.load(trained("single"))
    checkpoint["state_dict"]["network.0.weight"] *= torch.nan
    torch.save(checkpoint, "diverged.ckpt")
    with pytest.raises(SystemExit, match=r"00\.png is not finite"):
        predicted("diverged.ckpt", f"predict.root={root}/images")
    assert Path("out.csv").read_text() == "earlier"
    assert sorted(os.listdir()) == ["diverged.ckpt", "new", "out.csv", "outputs"]


def test_only_text_that_a_spreadsheet_would_run_is_changed():
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", "\r1", " =1", "-1\n=2"]
    assert [predict._inert(cell) for cell in formulas] == [f"'{cell}" for cell in formulas]
    harmless = ["a=b", "/data/-1.png", "-1", "-0.5", "", -3.5]
    assert [predict._inert(cell) for cell in harmless] == harmless


def test_an_older_checkpoint_says_what_it_lacks_and_works_with_the_config(root, trained):
    checkpoint = torch.load(trained("single"))
    del checkpoint["DataModule"]["preprocessing"]
    torch.save(checkpoint, "old.ckpt")
    with pytest.raises(SystemExit, match=r"does not hold the evaluation transforms.*preprocessing=config"):
        predicted("old.ckpt", f"predict.root={root}/images")
    _, *found = predicted("old.ckpt", f"predict.root={root}/images", "preprocessing=config", *SETTINGS)
    close(numbers(found), reference("old.ckpt", [row[0] for row in found]).softmax(1))


def test_an_override_without_effect_is_named(root, trained):
    with pytest.warns(UserWarning, match="whatever augment.size=20 says"):
        predicted(trained("single"), f"predict.root={root}/images", "augment.size=20")


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ([], "nothing to predict on"),
        (["ckpt_path=null"], "Add ckpt_path=FILE"),
        (["ckpt_path=other.ckpt"], "does not hold a model of `tvdata fit`"),
        (["predict.root=empty"], "holds no images"),
        (["predict.root=empty", "data.predict=val"], "both say"),
        (["predict.tta=flop"], "Did you mean 'flip'"),
        (["predict.file=empty"], "is not a file"),
        (["data.predict=val"], "The data has the classes 'circle'"),
        (["data.predict=test.csv"], "add data.test.file=FILE"),
        (["data.output=[image]"], "reads dicts"),
    ],
)
def test_mistakes_are_explained(trained, overrides, message):
    os.mkdir("empty")
    torch.save({"state_dict": {}}, "other.ckpt")
    with pytest.raises(SystemExit, match=re.escape(message)):
        run("predict", f"ckpt_path={trained('single')}", *overrides)


def test_a_trainer_predicts_with_a_shipped_classifier(photos):
    data = DataModule(predict=ImageFolder(photos), eval_transforms=[T.Resize((8, 8))], num_workers=0)
    model = SmallClassifier(["blue", "red"], width=2).eval()
    batches = Trainer(accelerator="cpu", logger=False, enable_progress_bar=False).predict(model, data)
    for result, batch in zip(batches, data.batches("predict"), strict=True):
        close(result["scores"], model(batch["image"]).softmax(1))
        assert (result["path"], result["index"].tolist()) == (
            batch["path"],
            batch["tvdata"]["index"].tolist(),
        )


@pytest.mark.slow
@pytest.mark.parametrize("task", ["single", "regression"])
def test_the_exported_model_gives_the_training_pipelines_outputs(root, trained, task):
    onnxruntime = pytest.importorskip("onnxruntime")
    pytest.importorskip("onnxscript")
    run("export", f"ckpt_path={trained(task)}", "export.file=served/model.onnx")
    assert os.listdir("served") == ["model.onnx"]
    session = onnxruntime.InferenceSession("served/model.onnx")
    model = SmallClassifier.load_from_checkpoint(trained(task)).eval()
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == model.hparams.classes
    pipeline = Pipeline.from_checkpoint(trained(task))
    for count, size in enumerate([(9, 13), (480, 640), (301, 200)], 1):
        photos = [np.array(Image.open(root / f"images/0{n}.png").resize(size[::-1])) for n in range(count)]
        first, *scores = session.run(None, {"image": np.stack(photos).transpose(0, 3, 1, 2)})
        close(torch.from_numpy(first), expected := model(pipeline(photos)["image"]))
        wanted = {"single": [expected.softmax(1)], "regression": []}[task]
        close(list(map(torch.from_numpy, scores)), wanted)


def test_check_reads_a_split_once_although_it_is_predicted_on(root, capsys):
    run("check", *table(root), *TASKS["single"], "data.predict=val", "check.json=true")
    report = json.loads(capsys.readouterr().out)
    assert sorted(report["splits"]) == ["train", "val"]
    assert "duplicate" not in [note["kind"] for note in report["notes"]]


def test_a_folder_is_read_on_threads_unless_the_user_says_otherwise(root, trained, monkeypatch):
    asked = []
    monkeypatch.setattr(
        predict, "DataModule", lambda **given: asked.append(given["num_workers"]) or DataModule(**given)
    )
    for overrides in (QUIET[:2], QUIET):
        main(["predict", *overrides, f"ckpt_path={trained('single')}", f"predict.root={root}/images"])
    assert asked == ["auto", 0]
