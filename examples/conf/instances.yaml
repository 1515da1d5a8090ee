defaults:
  - data: outlined
  - augment: instances
  - trainer: default
  - _self_

hydra:
  searchpath: [pkg://tvdata.conf]

seed: 0
model:
  width: 32
  lr: 0.01
trainer:
  max_epochs: 5
