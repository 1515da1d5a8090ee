# Semantic segmentation after DeepLab: a shorter side of half to twice the size, a crop and a flip.
size: ${oc.select:data.train.size,512}
interpolation: bilinear

train:
  resize:
    _target_: tvdata.transforms.RandomResize
    min_size: {_target_: tvdata.cli.sizes.longer_side, size: "${augment.size}", factor: 0.5}
    max_size: {_target_: tvdata.cli.sizes.longer_side, size: "${augment.size}", factor: 2.0}
    interpolation: ${augment.interpolation}
  crop:
    _target_: tvdata.transforms.RandomCrop
    size: ${augment.size}
    pad_if_needed: true
    fill: 0
  flip:
    _target_: tvdata.transforms.RandomHorizontalFlip
    p: 0.5
  geometry: null
  colour: null

eval:
  resize:
    _target_: tvdata.transforms.Resize
    size: {_target_: tvdata.cli.sizes.longer_side, size: "${augment.size}"}
    interpolation: ${augment.interpolation}
  pad:
    _target_: tvdata.transforms.PadToLargest
    multiple: 1
