defaults:
  - data: prints
  - augment: patches
  - trainer: default
  - _self_

hydra:
  searchpath: [pkg://tvdata.conf]

seed: 0
model:
  scale: ${data.train.stride}
  width: 16
  lr: 0.01
trainer:
  max_epochs: 4
