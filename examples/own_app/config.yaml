# The two groups come from tvdata, through the search path. Everything else is this app's own.
defaults:
  - data: demo
  - augment: basic
  - _self_

hydra:
  searchpath: [pkg://tvdata.conf]

seed: 0
model:
  widths: [16, 32, 64]
  lr: 0.003
trainer:  # arguments of lightning.Trainer
  max_epochs: 4
  devices: 1
  default_root_dir: ${hydra:runtime.output_dir}
