"""The dataset whose cache the first release wrote into `format-1-dataset`."""

import numpy as np
import torch


class Shapes(torch.utils.data.Dataset):
    def __init__(self):
        self.count = 20

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        image = np.arange(index, index + 36, dtype=np.uint8).reshape(3, 4, 3)
        boxes = np.float32([[0, 0, 2, 1 + index % 2]] * (index % 3)).reshape(-1, 4)
        return {"image": image, "label": index % 5, "boxes": boxes, "name": f"n{index}"}
