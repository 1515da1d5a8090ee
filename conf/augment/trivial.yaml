# TrivialAugment (Müller and Hutter, 2021), with the erasing of torchvision's ImageNet recipe.
defaults:
  - shared/inception_crop@_here_
  - _self_

train:
  policy:
    _target_: tvdata.transforms.TrivialAugmentWide
    interpolation: ${augment.interpolation}
    fill: 0
  colour: null
  erase:
    _target_: tvdata.transforms.RandomErasing
    p: 0.1
    value: mean
