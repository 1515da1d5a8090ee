defaults:
  - shared/module@_here_
  - _self_

train:
  _target_: tvdata.sources.Yolo
  root_or_yaml: ???
  split: train
  masks: false
  keypoints: false
  oriented: false
  normalized: true
  mode: RGB
  bands: null  # with mode=null, the channels to keep
  classes: null
  only: null
  storage_options: null  # for paths that are URLs
val:
  _target_: tvdata.sources.Yolo
  root_or_yaml: ${..train.root_or_yaml}
  split: val
  masks: ${oc.select:..train.masks,false}
  keypoints: ${oc.select:..train.keypoints,false}
  oriented: ${oc.select:..train.oriented,false}
  normalized: ${oc.select:..train.normalized,true}
  mode: ${oc.select:..train.mode,RGB}
  bands: ${oc.select:..train.bands,null}
  classes: ${oc.select:..train.classes,null}
  only: ${oc.select:..train.only,null}
  storage_options: ${oc.select:..train.storage_options,null}
val_fraction: 0.1  # with data.val=null
