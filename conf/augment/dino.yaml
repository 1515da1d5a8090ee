# DINO (Caron et al., 2021): two large views that differ in blur and solarising, and eight small ones.
defaults:
  - shared/views@_here_
  - _self_

jitter:
  brightness: 0.4
  contrast: 0.4
  saturation: 0.2
  hue: 0.1

counts:
  global1: 1
  global2: 1
  local: 8

views:
  global1:
    crop: &global_crop
      _target_: tvdata.transforms.RandomResizedCrop
      size: ${augment.size}
      scale: [0.4, 1.0]
      interpolation: ${augment.interpolation}
    flip: ${augment.flip}
    geometry: ${augment.geometry}
    jitter: ${augment.jitter}
    gray: ${augment.gray}
    blur:
      _target_: tvdata.transforms.GaussianBlur
      kernel_size: 13
      sigma: [0.1, 2.0]
      p: 1.0
    colour: ${augment.colour}
  global2:
    crop: *global_crop
    flip: ${augment.flip}
    geometry: ${augment.geometry}
    jitter: ${augment.jitter}
    gray: ${augment.gray}
    blur:
      _target_: tvdata.transforms.GaussianBlur
      kernel_size: 13
      sigma: [0.1, 2.0]
      p: 0.1
    solarize:
      _target_: tvdata.transforms.RandomSolarize
      threshold: 0.5
      p: 0.2
    colour: ${augment.colour}
  local:
    crop:
      _target_: tvdata.transforms.RandomResizedCrop
      size: ${augment.local_size}
      scale: [0.05, 0.4]
      interpolation: ${augment.interpolation}
    flip: ${augment.flip}
    geometry: ${augment.geometry}
    jitter: ${augment.jitter}
    gray: ${augment.gray}
    blur:
      _target_: tvdata.transforms.GaussianBlur
      kernel_size: 13
      sigma: [0.1, 2.0]
      p: 0.5
    colour: ${augment.colour}

local_size: {_target_: tvdata.cli.sizes.scaled, size: "${augment.size}", factor: 0.4286}  # 96 of 224
