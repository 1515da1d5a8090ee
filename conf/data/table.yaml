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
  suffix: ""
  mode: RGB
  classes: null
  only: null
  header: null
  delimiter: null
  encoding: null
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
  suffix: ${oc.select:..train.suffix,''}
  mode: ${oc.select:..train.mode,RGB}
  classes: ${oc.select:..train.classes,null}
  only: ${oc.select:..train.only,null}
  header: ${oc.select:..train.header,null}
  delimiter: ${oc.select:..train.delimiter,null}
  encoding: ${oc.select:..train.encoding,null}
test: *held_out
val_fraction: 0.1  # unless val.file is set
