# The size is that of generated data, or that of the weights under recipe=finetune, or else 224.
size: ${oc.select:data.train.size,${oc.select:weights.size,224}}
crop_fraction: 0.875
crop_mode: ${oc.select:weights.crop_mode,center}  # or squash, or border
interpolation: bilinear

eval:
  resize:
    _target_: tvdata.cli.builders.resize_for_crop
    size: ${augment.size}
    crop_fraction: ${augment.crop_fraction}
    crop_mode: ${augment.crop_mode}
    interpolation: ${augment.interpolation}
  crop:
    _target_: tvdata.transforms.CenterCrop
    size: ${augment.size}
