defaults:
  - shared/module@_here_
  - _self_

train:
  _target_: tvdata.cli.shapes.Shapes
  count: 2048
  size: 32
  seed: 0
val:
  _target_: tvdata.cli.shapes.Shapes
  count: 512
  size: ${..train.size}
  seed: 1
batch_size: 64
num_workers: 0
