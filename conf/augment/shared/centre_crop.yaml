size: ${oc.select:data.train.size,224}  # generated data names its own size
crop_fraction: 0.875
interpolation: bilinear

eval:
  resize:
    _target_: tvdata.cli.builders.resize_for_crop
    size: ${augment.size}
    crop_fraction: ${augment.crop_fraction}
    interpolation: ${augment.interpolation}
  crop:
    _target_: tvdata.transforms.CenterCrop
    size: ${augment.size}
