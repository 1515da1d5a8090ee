defaults:
  - shared/module@_here_
  - _self_

train:
  _target_: tvdata.sources.Yolo
  root_or_yaml: ???
  split: train
  normalized: true
  mode: RGB
  classes: null
  only: null
val:
  _target_: tvdata.sources.Yolo
  root_or_yaml: ${..train.root_or_yaml}
  split: val
  normalized: ${oc.select:..train.normalized,true}
  mode: ${oc.select:..train.mode,RGB}
  classes: ${oc.select:..train.classes,null}
  only: ${oc.select:..train.only,null}
val_fraction: 0.1  # with data.val=null
