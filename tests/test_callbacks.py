import pytest
import torch
from lightning.pytorch import LightningModule, Trainer
from torch import nn
from torch.utils.data import DataLoader

import tvdata


class Early(LightningModule):
    def __init__(self):
        super().__init__()
        self.volume = nn.Conv3d(2, 2, 2)
        self.conv = nn.Conv2d(3, 4, 2)

    def configure_optimizers(self):
        self.strides = self.conv.weight.stride()
        return torch.optim.SGD(self.parameters(), lr=0)

    def training_step(self, batch):
        return self.conv(batch).sum()


class InSetup(Early):
    def setup(self, stage):
        self.conv = nn.Conv2d(3, 4, 2)


class InConfigureModel(Early):
    def configure_model(self):
        self.conv = nn.Conv2d(3, 4, 2)


def fit(model):
    Trainer(max_steps=1, accelerator="cpu", barebones=True, callbacks=tvdata.ChannelsLast()).fit(
        model, DataLoader(torch.ones(2, 3, 4, 4))
    )


@pytest.mark.parametrize("kind", [Early, InSetup, InConfigureModel])
def test_weights_are_converted_before_the_optimiser_sees_them(kind):
    model = kind()
    fit(model)
    assert model.strides == (12, 1, 6, 3)
    assert "configure_model" not in vars(model)


def test_values_and_other_weights_stay():
    model = Early()
    before = model.conv.weight.detach().clone()
    fit(model)
    assert torch.equal(model.conv.weight, before)
    assert model.volume.weight.is_contiguous()
