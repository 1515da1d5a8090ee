"""Instance segmentation with torchvision's Mask R-CNN, scored by COCO's mask AP.

Needs torchvision and pycocotools.

python examples/instances.py
"""

import hydra
import lightning as L
from common import Batch, backbone, convolution, fit
from detection import Detector, unchanged_input
from omegaconf import DictConfig
from torch import nn
from torchvision.models.detection import MaskRCNN
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor, TwoMLPHead
from torchvision.models.detection.mask_rcnn import MaskRCNNPredictor
from torchvision.ops import MultiScaleRoIAlign


def mask_rcnn(num_classes: int, size: int | list[int], width: int) -> nn.Module:
    features = backbone(width, stride=8)
    features.out_channels = width  # type: ignore[assignment]
    network: nn.Module = MaskRCNN(
        features,
        rpn_anchor_generator=AnchorGenerator(sizes=((16, 32),), aspect_ratios=((1.0,),)),
        rpn_post_nms_top_n_train=8,
        rpn_post_nms_top_n_test=16,
        box_roi_pool=MultiScaleRoIAlign(["0"], output_size=4, sampling_ratio=1),
        box_head=TwoMLPHead(width * 4 * 4, 4 * width),
        box_predictor=FastRCNNPredictor(4 * width, num_classes + 1),
        mask_roi_pool=MultiScaleRoIAlign(["0"], output_size=7, sampling_ratio=1),
        mask_head=convolution(width, width),
        mask_predictor=MaskRCNNPredictor(width, width // 2, num_classes + 1),
        **unchanged_input(size),
    )
    return network


class InstanceSegmenter(Detector):
    label_offset, iou_type = 1, "segm"  # Mask R-CNN takes class 0 for the background.

    def detect(self, batch: Batch) -> list[Batch]:
        """Threshold the masks last, so that it is their probabilities that are resampled."""
        return [found | {"masks": found["masks"][:, 0] > 0.5} for found in super().detect(batch)]


@hydra.main("conf", "instances", version_base="1.3")
def main(cfg: DictConfig) -> None:
    L.seed_everything(cfg.seed)
    data = hydra.utils.instantiate(cfg.data)
    network = mask_rcnn(data.num_classes, cfg.augment.size, cfg.model.width)
    fit(cfg, InstanceSegmenter(network, cfg.model.lr), data)


if __name__ == "__main__":
    main()
