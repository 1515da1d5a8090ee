# @package _global_
# Fine-tunes a pretrained ResNet-18 on the folder named by data.train.root.
defaults:
  - override /data: folder
  - override /model: timm

augment:
  crop_fraction: 0.95
  interpolation: bicubic
model:
  name: resnet18.a1_in1k
  pretrained: true
  label_smoothing: 0.1
trainer:
  max_epochs: 5
