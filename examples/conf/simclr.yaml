defaults:
  - data: single
  - augment: simclr
  - trainer: default
  - _self_

hydra:
  searchpath: [pkg://tvdata.conf]

seed: 0
augment:
  views:
    global:
      crop:
        scale: [0.4, 1.0]  # Smaller crops of tiny pictures show too little.
model:
  width: 32
  lr: 0.01
  temperature: 0.2
  neighbours: 5
trainer:
  max_epochs: 5
