defaults:
  - shared/module@_here_
  - _self_

train:
  _target_: tvdata.sources.Table
  file: ???
  root: null
  image: image
  label: label
  label_separator: null
  uncertain: null
  columns: null
  boxes: null
  box_format: null
  normalized: false
  remap: null
  remap_default: null
  suffix: ""
  mode: RGB
  bands: null  # with mode=null, the channels to keep
  classes: null
  only: null
  header: null
  delimiter: null
  encoding: null
  storage_options: null  # for paths that are URLs
val: &held_out
  _target_: tvdata.cli.optional.source
  name: Table
  needs: file
  file: null
  root: ${oc.select:..train.root,null}
  image: ${oc.select:..train.image,image}
  label: ${oc.select:..train.label,label}
  label_separator: ${oc.select:..train.label_separator,null}
  uncertain: ${oc.select:..train.uncertain,null}
  columns: ${oc.select:..train.columns,null}
  boxes: ${oc.select:..train.boxes,null}
  box_format: ${oc.select:..train.box_format,null}
  normalized: ${oc.select:..train.normalized,false}
  remap: ${oc.select:..train.remap,null}
  remap_default: ${oc.select:..train.remap_default,null}
  suffix: ${oc.select:..train.suffix,''}
  mode: ${oc.select:..train.mode,RGB}
  bands: ${oc.select:..train.bands,null}
  classes: ${oc.select:..train.classes,null}
  only: ${oc.select:..train.only,null}
  header: ${oc.select:..train.header,null}
  delimiter: ${oc.select:..train.delimiter,null}
  encoding: ${oc.select:..train.encoding,null}
  storage_options: ${oc.select:..train.storage_options,null}
test: *held_out
val_fraction: 0.1  # unless val.file is set
