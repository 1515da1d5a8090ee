# How the ImageNet recipes begin. Entries that a preset adds come after the empty `geometry` entry.
defaults:
  - centre_crop@_here_
  - _self_

train:
  crop:
    _target_: tvdata.transforms.RandomResizedCrop
    size: ${augment.size}
    scale: [0.08, 1.0]
    ratio: [0.75, 1.3333333333333333]
    interpolation: ${augment.interpolation}
  flip:
    _target_: tvdata.transforms.RandomHorizontalFlip
    p: 0.5
  geometry: null
