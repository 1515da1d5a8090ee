defaults:
  - data: figures
  - augment: pose
  - trainer: default
  - _self_

hydra:
  searchpath: [pkg://tvdata.conf]

seed: 0
model:
  width: 32
  lr: 0.02
trainer:
  max_epochs: 5
