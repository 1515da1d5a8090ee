defaults:
  - shared/module@_here_
  - _self_

train:
  _target_: tvdata.cli.optional.arrays
  images: ???  # a .npy file of (N, H, W, C) or (N, H, W)
  labels: ???  # a .npy file of (N,)
  classes: null
  on_device: false
  storage_options: null  # for paths that are URLs
val: &held_out
  _target_: tvdata.cli.optional.arrays
  images: null
  labels: null
  classes: ${oc.select:..train.classes,null}
  on_device: ${oc.select:..train.on_device,false}
  storage_options: ${oc.select:..train.storage_options,null}
test: *held_out
val_fraction: 0.1  # unless val.images is set
