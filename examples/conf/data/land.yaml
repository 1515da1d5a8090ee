defaults:
  - shared/module@_here_
  - _self_

train: {_target_: surveyed.Land, count: 4, size: 32, seed: 0}
val:
  _target_: tvdata.sources.Tiles
  source: {_target_: surveyed.Land, count: 3, size: "${...train.size}", seed: 1}
  size: ${augment.size}
  overlap: 8
normalize: null
batch_size: 16
epoch_size: 256
num_workers: 0
