# RandAugment (Cubuk et al., 2020), at torchvision's defaults.
defaults:
  - shared/inception_crop@_here_
  - _self_

train:
  policy:
    _target_: tvdata.transforms.RandAugment
    num_ops: 2
    magnitude: 9
    interpolation: ${augment.interpolation}
    fill: 0.5
  colour: null
