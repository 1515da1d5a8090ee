defaults:
  - shared/module@_here_
  - _self_

train:
  _target_: tvdata.sources.ImageFolder
  root: ???
val:
  _target_: tvdata.cli.builders.optional_folder
  root: null
test:
  _target_: tvdata.cli.builders.optional_folder
  root: null
val_fraction: 0.1  # unless val.root is set
