defaults:
  - shared/module@_here_
  - _self_

train:
  _target_: tvdata.sources.Coco
  images: ???
  annotations: ???
  masks: false
  keypoints: false
  crowd: false
  per_instance: false
  min_keypoints: 0
  mode: RGB
  bands: null  # with mode=null, the channels to keep
  classes: null
  only: null
  on_size_mismatch: raise
  storage_options: null  # for paths that are URLs
val: &held_out
  _target_: tvdata.cli.optional.source
  name: Coco
  needs: annotations
  images: ${oc.select:..train.images,null}
  annotations: null
  masks: ${oc.select:..train.masks,false}
  keypoints: ${oc.select:..train.keypoints,false}
  crowd: ${oc.select:..train.crowd,false}
  per_instance: ${oc.select:..train.per_instance,false}
  min_keypoints: ${oc.select:..train.min_keypoints,0}
  mode: ${oc.select:..train.mode,RGB}
  bands: ${oc.select:..train.bands,null}
  only: ${oc.select:..train.only,null}
  on_size_mismatch: ${oc.select:..train.on_size_mismatch,raise}
  storage_options: ${oc.select:..train.storage_options,null}
test: *held_out
val_fraction: 0.1  # unless val.annotations is set
