# RandAugment (Cubuk et al., 2020), at torchvision's default strength. Uncovered pixels are grey here, and
# black in torchvision's ImageNet recipe.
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
