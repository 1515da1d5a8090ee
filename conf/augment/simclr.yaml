# SimCLR (Chen et al., 2020): two views, drawn alike.
defaults:
  - shared/views@_here_
  - _self_

jitter:
  brightness: 0.8
  contrast: 0.8
  saturation: 0.8
  hue: 0.2

counts:
  global: 2

views:
  global:
    crop:
      _target_: tvdata.transforms.RandomResizedCrop
      size: ${augment.size}
      scale: [0.08, 1.0]
      interpolation: ${augment.interpolation}
    flip: ${augment.flip}
    geometry: ${augment.geometry}
    jitter: ${augment.jitter}
    gray: ${augment.gray}
    blur:
      _target_: tvdata.transforms.GaussianBlur
      kernel_size: {_target_: tvdata.cli.sizes.kernel, size: "${augment.size}", factor: 0.1}
      sigma: [0.1, 2.0]
      p: 0.5
    colour: ${augment.colour}
