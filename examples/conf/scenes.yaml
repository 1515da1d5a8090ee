defaults:
  - data: land
  - augment: patches
  - trainer: default
  - _self_

hydra:
  searchpath: [pkg://tvdata.conf]

seed: 0
model:
  width: 16
  lr: 0.02
  ignore_index: ${oc.select:data.train.ignore_index,255}
trainer:
  max_epochs: 2
  num_sanity_val_steps: 0  # It would end before any scene is finished.
