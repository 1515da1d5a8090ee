defaults:
  - basic
  - _self_

train:
  policy:
    _target_: tvdata.transforms.RandAugment
    num_ops: 2
    magnitude: 9
    interpolation: bilinear
