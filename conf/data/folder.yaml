defaults:
  - shared/module@_here_
  - _self_

train:
  _target_: tvdata.sources.ImageFolder
  root: ???
  mode: RGB
  bands: null  # with mode=null, the channels to keep
  classes: null
  only: null
  storage_options: null  # for paths that are URLs
val: &held_out
  _target_: tvdata.cli.optional.source
  name: ImageFolder
  needs: root
  root: null
  mode: ${oc.select:..train.mode,RGB}
  bands: ${oc.select:..train.bands,null}
  classes: ${oc.select:..train.only,null}  # so that this split may lack one of them
  only: ${oc.select:..train.only,null}
  storage_options: ${oc.select:..train.storage_options,null}
test: *held_out
val_fraction: 0.1  # unless val.root is set
