defaults:
  - shared/module@_here_
  - _self_

train: {_target_: generated.Single, count: 1024, size: 24, seed: 0}
val: {_target_: generated.Single, count: 256, size: "${..train.size}", seed: 1}
batch_size: 64
num_workers: 0
