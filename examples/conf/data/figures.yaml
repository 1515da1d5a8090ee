defaults:
  - shared/module@_here_
  - _self_

train: {_target_: generated.Figures, count: 512, size: 32, seed: 0}
val: {_target_: generated.Figures, count: 128, size: "${..train.size}", seed: 1}
batch_size: 16
num_workers: 0
fields:
  keypoints:
    flip_pairs: [[1, 2], [3, 4]]
