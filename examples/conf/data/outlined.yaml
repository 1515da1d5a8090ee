defaults:
  - shared/module@_here_
  - _self_

train: {_target_: generated.Outlined, count: 512, size: 64, seed: 0}
val: {_target_: generated.Outlined, count: 64, size: "${..train.size}", seed: 1}
batch_size: 8
num_workers: 0
