defaults:
  - shared/module@_here_
  - _self_

train: {_target_: filmed.discs, count: 96, size: 24, seed: 0}
val: {_target_: filmed.discs, count: 48, size: "${..train.size}", seed: 1}
batch_size: 8
num_workers: 0
