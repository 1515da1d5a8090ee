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
  mode: RGB
  bands: null  # with mode=null, the channels to keep
  classes: null
  storage_options: null  # for paths that are URLs
val: &held_out
  _target_: tvdata.cli.optional.source
  name: MaskFolder
  needs: images
  images: null
  masks: null
  image_suffix: ${oc.select:..train.image_suffix,''}
  mask_suffix: ${oc.select:..train.mask_suffix,''}
  unpaired: ${oc.select:..train.unpaired,raise}
  ignore_index: ${oc.select:..train.ignore_index,255}
  remap: ${oc.select:..train.remap,null}
  remap_default: ${oc.select:..train.remap_default,null}
  mode: ${oc.select:..train.mode,RGB}
  bands: ${oc.select:..train.bands,null}
  classes: ${oc.select:..train.classes,null}
  storage_options: ${oc.select:..train.storage_options,null}
test: *held_out
val_fraction: 0.1  # unless val.images is set
