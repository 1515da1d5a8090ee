"""A real Trainer on CUDA, from a folder of photos through the Triton kernels."""

import lightning as L
import pytest
import torch

from tests.cuda.tools import Uploads, assert_same, epoch, module
from tests.trainer.runs import trainer

pytestmark = pytest.mark.cuda


class Model(L.LightningModule):
    """Notes its batches. It takes no gradients, which not every device under test can do."""

    def __init__(self, uploads=()):
        super().__init__()
        self.layer, self.uploads = torch.nn.Conv2d(3, 2, 3), uploads
        self.seen, self.uploaded = [], []

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)

    def backward(self, loss):
        pass

    def training_step(self, batch):
        self.seen.append(batch)
        self.uploaded.append(sum(upload.pinned for upload in self.uploads))
        with torch.no_grad():
            return self.layer(batch["image"]).mean()


def fit(data, model, ckpt_path=None, **options):
    running = trainer(accelerator="cuda", devices=1, **options)
    running.fit(model, datamodule=data, ckpt_path=ckpt_path)
    return running


@pytest.mark.parametrize("num_workers", [0, 2])
def test_fit_renders_with_triton_and_keeps_one_batch_on_its_way(photos, monkeypatch, num_workers):
    launches = []
    monkeypatch.setattr(
        pytest.importorskip("tvdata.render.triton").render,
        "pre_run_hooks",
        [lambda *_, **__: launches.append(1)],
    )
    data = module(photos, num_workers=num_workers, batch_size=8, normalize="imagenet")
    epoch(data)
    launches.clear()
    with Uploads() as uploads:
        fit(data, model := Model(uploads.seen), max_epochs=2)
    assert_same(model.seen, [batch for number in (0, 1) for batch in data.batches("train", epoch=number)])
    assert (model.uploaded, len(launches)) == ([2, 3, 3, 5, 6, 6], 6)


@pytest.mark.parametrize("steps", [1, 2, 3, 4])
def test_a_resumed_run_goes_on_with_the_batch_that_was_on_its_way(photos, tmp_path, steps):
    data, model = module(photos, batch_size=8, num_workers=2), Model()
    fit(data, model, max_steps=steps).save_checkpoint(tmp_path / "last.ckpt")
    fit(module(photos, batch_size=8), model, tmp_path / "last.ckpt", max_steps=5)
    assert_same(model.seen, [batch for number in (0, 1) for batch in data.batches("train", epoch=number)][:5])


@pytest.mark.filterwarnings("ignore:Validation is skipped")
def test_the_shipped_classifier_waits_only_at_the_steps_that_are_logged(photos, monkeypatch):
    pytest.importorskip("hydra")
    from tvdata.cli.classifier import Classifier

    class Guard(L.Callback):
        def on_train_batch_end(self, running, model, outputs, batch, batch_idx):
            torch.cuda.set_sync_debug_mode("error" if 0 < batch_idx < 4 else "default")

    monkeypatch.setattr(Classifier, "backward", lambda model, loss: None)
    network = torch.nn.Sequential(torch.nn.Conv2d(3, 2, 32), torch.nn.Flatten()).requires_grad_(False)
    try:
        running = fit(
            module(photos),
            Classifier(network),
            max_epochs=1,
            log_every_n_steps=6,
            callbacks=[Guard()],
            enable_progress_bar=True,
        )
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert running.progress_bar_metrics["loss"] > 0
