# Images paired with their low-resolution versions, for super-resolution. Use it with augment=patches.
defaults:
  - shared/module@_here_
  - _self_

train:
  _target_: tvdata.sources.ImagePairs
  images: ???
  low: null  # the folder of the low-resolution images; without it, they are made by shrinking each crop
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
