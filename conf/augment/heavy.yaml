# Strong augmentation of the kind that image competitions use, made of Albumentations' common steps. It follows
# no one source. It mirrors top and bottom too, which suits microscope, satellite and skin images.
defaults:
  - shared/centre_crop@_here_
  - _self_

train:
  crop:
    _target_: tvdata.transforms.RandomResizedCrop
    size: ${augment.size}
    scale: [0.5, 1.0]
    ratio: [0.75, 1.3333333333333333]
    interpolation: ${augment.interpolation}
  flip:
    _target_: tvdata.transforms.RandomHorizontalFlip
    p: 0.5
  vertical_flip:
    _target_: tvdata.transforms.RandomVerticalFlip
    p: 0.5
  affine:
    _target_: tvdata.transforms.RandomAffine
    degrees: 45
    translate: [0.0625, 0.0625]
    scale: [0.9, 1.1]
    interpolation: ${augment.interpolation}
    padding_mode: reflect
    p: 0.5
  geometry: null
  brightness_contrast:
    _target_: tvdata.transforms.RandomBrightnessContrast
    brightness_limit: 0.2
    contrast_limit: 0.2
    p: 0.5
  hsv:
    _target_: tvdata.transforms.HueSaturationValue
    hue_shift_limit: 10
    sat_shift_limit: 30
    val_shift_limit: 20
    p: 0.5
  blur:
    _target_: tvdata.transforms.RandomApply
    p: 0.3
    transforms:
      one_of:
        _target_: tvdata.transforms.RandomChoice
        transforms:
          motion: {_target_: tvdata.transforms.MotionBlur, blur_limit: [3, 7], p: 1.0}
          median: {_target_: tvdata.transforms.MedianBlur, blur_limit: [3, 5], p: 1.0}
          gaussian: {_target_: tvdata.transforms.GaussianBlur, kernel_size: 7, sigma: [0.5, 1.5]}
  jpeg:
    _target_: tvdata.transforms.JPEG
    quality: [60, 100]
    p: 0.3
  clahe:
    _target_: tvdata.transforms.CLAHE
    clip_limit: 4.0
    p: 0.3
  colour: null
  erase:
    _target_: tvdata.transforms.CoarseDropout
    num_holes_range: [1, 8]
    hole_height_range: [0.05, 0.15]
    hole_width_range: [0.05, 0.15]
    fill: mean
    p: 0.5
