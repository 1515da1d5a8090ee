# Patches of scenes or of pairs, in one of eight orientations. No pixel is resampled.
size: ${oc.select:data.train.size,192}  # 192 is a multiple of the usual strides: 2, 3, 4, 6 and 8

train:
  crop:
    _target_: tvdata.transforms.RandomCrop
    size: ${augment.size}
    pad_if_needed: true
  flip:
    _target_: tvdata.transforms.RandomHorizontalFlip
    p: 0.5
  turn:
    _target_: tvdata.transforms.RandomRotate90
    p: 1.0  # set it to 0 if the size is not square
  geometry: null
  colour: null

eval:
  crop:  # It leaves tiles of this size as they are, and pads smaller ones.
    _target_: tvdata.transforms.CenterCrop
    size: ${augment.size}
