defaults:
  - data: regions
  - augment: segment
  - trainer: default
  - _self_

hydra:
  searchpath: [pkg://tvdata.conf]

seed: 0
model:
  width: 32
  lr: 0.02
  ignore_index: ${oc.select:data.train.ignore_index,255}
trainer:
  max_epochs: 6
