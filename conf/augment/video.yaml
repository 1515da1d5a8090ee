# Video classification: a clip from a random start, a crop and a flip. Evaluation takes the middle clip.
# Set train.flip=null where left and right tell classes apart.
size: ${oc.select:data.train.size,112}
frames: 16
step: 2
crop_fraction: 0.875
interpolation: bilinear

train:
  clip:
    _target_: tvdata.transforms.RandomClip
    frames: ${augment.frames}
    step: ${augment.step}
  crop:
    _target_: tvdata.transforms.RandomResizedCrop
    size: ${augment.size}
    scale: [0.35, 1.0]
    ratio: [0.75, 1.3333333333333333]
    interpolation: ${augment.interpolation}
  flip:
    _target_: tvdata.transforms.RandomHorizontalFlip
    p: 0.5
  geometry: null
  colour: null

eval:
  clip:
    _target_: tvdata.transforms.CenterClip
    frames: ${augment.frames}
    step: ${augment.step}
  resize:
    _target_: tvdata.cli.builders.resize_for_crop
    size: ${augment.size}
    crop_fraction: ${augment.crop_fraction}
    crop_mode: center
    interpolation: ${augment.interpolation}
  crop:
    _target_: tvdata.transforms.CenterCrop
    size: ${augment.size}
