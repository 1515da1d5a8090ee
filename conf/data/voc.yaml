defaults:
  - shared/module@_here_
  - _self_

train:
  _target_: tvdata.sources.Voc
  root: ???
  split: train
  images: null
  annotations: null
  difficult: keep
  one_based: null
  mode: RGB
  bands: null  # with mode=null, the channels to keep
  classes: null
  only: null
  on_size_mismatch: raise
  storage_options: null  # for paths that are URLs
val:
  _target_: tvdata.sources.Voc
  root: ${..train.root}
  split: val
  images: ${oc.select:..train.images,null}
  annotations: ${oc.select:..train.annotations,null}
  difficult: ${oc.select:..train.difficult,keep}
  one_based: ${oc.select:..train.one_based,null}
  mode: ${oc.select:..train.mode,RGB}
  bands: ${oc.select:..train.bands,null}
  classes: ${oc.select:..train.only,null}  # so that this split may lack one of them
  only: ${oc.select:..train.only,null}
  on_size_mismatch: ${oc.select:..train.on_size_mismatch,raise}
  storage_options: ${oc.select:..train.storage_options,null}
val_fraction: 0.1  # with data.val=null
