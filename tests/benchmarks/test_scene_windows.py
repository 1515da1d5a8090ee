import pytest
import torch

from benchmarks.scenes import scenes


@pytest.mark.filterwarnings("ignore:Dataset has no geotransform")
def test_all_contenders_read_the_same_pixels(few):
    pytest.importorskip("rasterio")
    for case in scenes(few, side=300, size=300):
        results = {name: prepare()() for name, prepare in case.contenders.items()}
        if case.counts:
            assert all(0 < each < 50 for each in results.values())
            continue
        ours, larger, *peers = (each["image"] for each in results.values())
        assert larger.shape == ours.shape
        assert larger.std() > 0.05
        for peer in peers:
            torch.testing.assert_close(peer, ours, check_stride=False)
