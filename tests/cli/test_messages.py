import re
import sys
from pathlib import Path

import pytest
from PIL import Image

from tvdata.cli import main
from tvdata.cli.messages import explain

TYPO = "+augment.train.up={_target_:tvdata.transforms.RandomVerticalFlp}"


@pytest.mark.parametrize(
    "line, message",
    [
        ("fti", "'fti' is not a command. Did you mean 'fit'"),
        ("fit dta=folder", "dta is not a key. Did you mean 'data'"),
        ("fit data=foldr", "data=foldr is not an option. Did you mean 'folder'"),
        ("fit data.batchsize=3", "data.batchsize is not a key. Did you mean 'batch_size'"),
        ("fit -m data.batchsize=3,4", "Did you mean 'batch_size'"),
        ("fit augment.train.flp.p=1", "augment.train.flp is not a key. Did you mean 'flip'"),
        ("fit +data.batchsize=3", "data: 'batchsize' is not an argument. Did you mean 'batch_size'"),
        ("fit +trainer.min_epoch=3", "trainer: 'min_epoch' is not an argument. Did you mean 'min_epochs'"),
        ("fit +model.dropout=0.1", "model: .*'dropout'"),
        (f"fit {TYPO}", "has no 'RandomVerticalFlp'. Did you mean 'RandomVerticalFlip'"),
        ("fit data.train._target_=nowhere.Set", "data.train: cannot import nowhere"),
        ("fit data=folder", r"Add data.train.root=\.\.\."),
        ("fit data=folder data.train.root=fotos", "data.train: .*fotos.*Did you mean '.*photos'"),
        ("fit data=folder data.train.root=photos/red", "no classes. Give an image folder one subfolder"),
        ("fit data.backend=nunba", "Did you mean 'numba'"),
        ("fit augment.train.flip.p=2", "flip: p must be"),
        ("fit recipe=finetune data.train.root=. model.name=resnet1", "fit: timm has no model 'resnet1'"),
        ("fit augment.crop_fraction=0", "crop_fraction must be above 0"),
        ("fit augment=none augment.size=big", "size must be an integer"),
        ("fit data.train.count=0", "count must be an integer of at least 1"),
        ("fit model=timm model.name=resnett18", "no model 'resnett18'. Did you mean 'resnet18'"),
        ("fit model.lr=fast", "lr must be a number"),
        ("fit model.channels=1", "Set model.channels=3"),
        ("fit trainer.precision=17", "trainer: Precision 17 is invalid"),
        ("fit ckpt_path=gone.ckpt", "ckpt_path=gone.ckpt does not exist"),
        ("fit ckpt_path=photos/red/0.png", "0.png is not a checkpoint"),
        ("fit seed=abc", "seed must be an integer"),
        ("fit augment.train.geometry.p=1", "augment.train.geometry is null.*Set all of it at once"),
        ("fit data.batch_size=1,2", "add --multirun"),
        ("fit photos", "'photos' is not an override.*data=folder data.train.root="),
        ("predict a.ckpt photos", "'a.ckpt' is not an override.*ckpt_path=FILE predict.root="),
        ("export a.ckpt", "'a.ckpt' is not an override.*ckpt_path=FILE"),
        ("fit data=photos", "data=photos is not an option.*data=folder data.train.root="),
        ("fit data=./photos/", "is not an option.*data=folder data.train.root="),
        ("fit data=~", "is not an option.*data=folder data.train.root="),
        ("fit data=/tmp", "is not an option.*data=folder data.train.root="),
        ("fit --epochs 3", "unrecognized arguments: --epochs.*KEY=VALUE, without dashes"),
        ("fit --data=folder", "unrecognized arguments: --data=folder.*KEY=VALUE, without dashes"),
        ("fit epochs=3", r"Did you mean trainer.max_epochs\?"),
        ("fit workers=2", r"Did you mean data.num_workers\?"),
        ("fit -m photos", "'photos' is not an override"),
        ("fit data.cache={folder:~/x}", "Cannot parse data.cache=.*quote any text"),
        ("fit data.train.root=photos", "data.train.root is not a key here, but it is with data=folder or"),
        ("fit model.name=resnet18", r"it is with model=timm\."),
        ("fit batch_size=3", r"Did you mean data.batch_size\?"),
        ("fit data=folder data.root=photos", "Did you mean data.train.root or"),
        ("fit data.batch_size=${nope}", "'nope' not found"),
        ("fit trainer.max_epochs=few", "max_epochs must be an integer"),
        ("fit trainer.limit_val_batches=few", "limit_val_batches must be a number"),
        ("fit data.dtype=bfloat16", "images are torch.bfloat16. Set trainer.precision"),
        (
            "fit model=timm model.name=vgg11 model.options={mlp_ratio:0.01} augment.size=8",
            "8x8 images are too small",
        ),
        ("preview preview.size=big", "size must be an integer"),
        ("check check.json=yes", "check.json must be True or False"),
        ("bench bench.seconds=few", "bench.seconds must be a number"),
        ("cache data.cache=true", "cache must be a folder"),
        ("cache data.cache={folder:x,max_sde:8}", r"Cache.*'max_sde'\n"),
    ],
)
def test_a_mistake_gets_a_short_message(photos, capsys, line, message):
    with pytest.raises(SystemExit, match=message) as stop:
        main(line.split())
    assert len(stop.value.code.splitlines()) <= 5
    assert not re.search("Traceback|Error executing", capsys.readouterr().err)


def test_help_is_a_command(capsys):
    main(["help"])
    assert capsys.readouterr().out.startswith("usage: tvdata COMMAND")


def test_a_bad_file_is_named_with_the_command_that_finds_the_rest(photos):
    Path("photos/red/0.png").write_text("no picture")
    with pytest.raises(SystemExit, match=r"red/0\.png.*`tvdata check` lists"):
        main(["fit", "data=folder", "data.train.root=photos", "augment.size=8"])


def test_a_sweep_goes_on_after_a_mistake():
    with pytest.raises(SystemExit, match="size must be an integer of at least 32"):
        main(["preview", "-m", "data.backend=torch", "preview.size=1,32"])
    assert [path.parent.name for path in Path().rglob("preview.png")] == ["1"]


def test_a_backend_that_cannot_run_gets_a_short_message(monkeypatch):
    monkeypatch.setitem(sys.modules, "tvdata.render.triton", None)
    with pytest.raises(SystemExit, match="backend='triton' cannot run"):
        main(["fit", "data.backend=triton", "trainer.accelerator=cpu"])


def test_data_for_another_task_is_refused_with_its_keys(photos):
    for path in Path(photos, "blue").iterdir():
        Path("masks").mkdir(exist_ok=True)
        Image.new("L", Image.open(path).size).save(Path("masks", path.name))
    data = "data=masks data.train.images=photos/blue data.train.masks=masks data.train.classes=[a,b]"
    with pytest.raises(SystemExit, match=r"needs 'image' and 'label', but the data has .*'mask'"):
        main(["fit", *data.split(), "augment.size=8", "data.backend=torch"])


def test_the_stack_trace_is_there_on_request(monkeypatch):
    monkeypatch.setenv("HYDRA_FULL_ERROR", "1")
    with pytest.raises(ValueError, match="A value is missing"):
        main(["fit", "data=folder"])


@pytest.mark.parametrize("divisor, error", [(0, ZeroDivisionError), (None, TypeError)])
def test_a_fault_in_the_program_keeps_its_stack_trace(monkeypatch, divisor, error):
    monkeypatch.setattr("tvdata.cli.fit.run", lambda cfg: 1 / divisor)
    with pytest.raises(error):
        main(["fit"])


def test_a_workers_stack_trace_is_cut_to_its_error():
    from torch._utils import ExceptionWrapper

    try:
        raise OSError("cats/07.jpg is cut short")
    except OSError:
        sent = ExceptionWrapper(where="in DataLoader worker process 0")
    with pytest.raises(OSError, match="Original Traceback") as received:
        sent.reraise()
    assert explain(received.value) == "cats/07.jpg is cut short"
