# Images and the same at a lower resolution. It goes with augment=patches.
defaults:
  - shared/module@_here_
  - _self_

train:
  _target_: tvdata.sources.ImagePairs
  images: ???
  low: null  # without it, each crop is shrunk
  stride: 4
  low_suffix: ""
  mode: RGB
  bands: null
  storage_options: null
val: &held_out
  _target_: tvdata.cli.optional.source
  name: ImagePairs
  needs: images
  images: null
  low: null
  stride: ${oc.select:..train.stride,4}
  low_suffix: ${oc.select:..train.low_suffix,''}
  mode: ${oc.select:..train.mode,RGB}
  bands: ${oc.select:..train.bands,null}
  storage_options: ${oc.select:..train.storage_options,null}
test: *held_out
val_fraction: 0.1  # unless val.images is set
normalize: null
batch_size: 16
