defaults:
  - shared/module@_here_
  - _self_

train: {_target_: surveyed.Prints, count: 512, size: 24, stride: 2, seed: 0}
val: {_target_: surveyed.Prints, count: 64, size: "${..train.size}", stride: "${..train.stride}", seed: 1}
normalize: null
batch_size: 16
num_workers: 0
