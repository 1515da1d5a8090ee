# Large scenes and their masks. Training reads random windows, and the other splits are grids of tiles.
# Use it with augment=patches.
defaults:
  - shared/module@_here_
  - _self_

train:
  _target_: tvdata.sources.MaskFolder
  images: ???
  masks: ???
  image_suffix: ""
  mask_suffix: ""
  unpaired: raise
  ignore_index: 255
  remap: null
  remap_default: null
  mode: null  # each file's own bands and depth
  bands: null
  classes: null
  storage_options: null
val: &held_out
  _target_: tvdata.cli.optional.tiles
  name: MaskFolder
  needs: images
  size: ${oc.select:augment.size,512}
  overlap: 0
  fields: ${..fields}
  images: null
  masks: null
  image_suffix: ${oc.select:..train.image_suffix,''}
  mask_suffix: ${oc.select:..train.mask_suffix,''}
  unpaired: ${oc.select:..train.unpaired,raise}
  ignore_index: ${oc.select:..train.ignore_index,255}
  remap: ${oc.select:..train.remap,null}
  remap_default: ${oc.select:..train.remap_default,null}
  mode: ${oc.select:..train.mode,null}
  bands: ${oc.select:..train.bands,null}
  classes: ${oc.select:..train.classes,null}
  storage_options: ${oc.select:..train.storage_options,null}
test: *held_out
predict:
  _target_: tvdata.cli.optional.tiles
  name: ImageFolder
  needs: root
  size: ${oc.select:augment.size,512}
  overlap: 0
  fields: ${..fields}
  root: null
  mode: ${oc.select:..train.mode,null}
  bands: ${oc.select:..train.bands,null}
  storage_options: ${oc.select:..train.storage_options,null}
normalize: null  # `tvdata check` prints each band's mean and std
batch_size: 16
epoch_size: 1024  # windows per epoch; without it, an epoch would take only one per scene
