defaults:
  - shared/module@_here_
  - _self_

train:
  _target_: tvdata.sources.Idx
  images: ???
  labels: ???
  mode: RGB
  classes: null
  max_bytes: 8589934592
  storage_options: null  # for paths that are URLs
val: &held_out
  _target_: tvdata.cli.optional.source
  name: Idx
  needs: images
  images: null
  labels: null
  mode: ${oc.select:..train.mode,RGB}
  classes: ${oc.select:..train.classes,null}
  max_bytes: ${oc.select:..train.max_bytes,8589934592}
  storage_options: ${oc.select:..train.storage_options,null}
test: *held_out
val_fraction: 0.1  # unless val.images is set
