# @package _global_
# DeiT (Touvron et al., 2021). It also sets a key of the data group, so list it after that group.
# The paper's code draws one mix per batch, and smooths the labels as it mixes them. Here each sample draws its
# own mix, and smoothing is left to the loss. The shipped models read augment.label_smoothing, and yours should too.
defaults:
  - shared/inception_crop@augment
  - _self_

data:
  repeats: 3

augment:
  interpolation: bicubic
  label_smoothing: 0.1
  train:
    policy:
      _target_: tvdata.transforms.TimmRandAugment
      config: rand-m9-mstd0.5-inc1
      interpolation: ${augment.interpolation}
      fill: [0.485, 0.456, 0.406]
    colour: null
    erase:
      _target_: tvdata.transforms.RandomErasing
      p: 0.25
      value: random
    mix:
      _target_: tvdata.transforms.RandomChoice
      p: [0.5, 0.5]
      transforms:
        mixup:
          _target_: tvdata.transforms.MixUp
          alpha: 0.8
        cutmix:
          _target_: tvdata.transforms.CutMix
          alpha: 1.0
