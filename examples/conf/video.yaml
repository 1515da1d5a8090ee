defaults:
  - data: moving
  - augment: video
  - trainer: default
  - _self_

hydra:
  searchpath: [pkg://tvdata.conf]

seed: 0
model:
  width: 16
  lr: 0.02
trainer:
  max_epochs: 4
