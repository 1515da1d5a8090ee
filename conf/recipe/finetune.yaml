# @package _global_
# Fine-tunes a pretrained timm model, by default ResNet-18, on the folder named by data.train.root.
defaults:
  - override /data: folder
  - override /model: timm

# What the weights expect. The presets under augment fall back on these two.
weights:
  size: ${tvdata.timm:${model.name},size}
  crop_mode: ${tvdata.timm:${model.name},crop_mode}
augment:
  crop_fraction: ${tvdata.timm:${model.name},crop_pct}
  interpolation: ${tvdata.timm:${model.name},interpolation}
data:
  normalize:
    mean: ${tvdata.timm:${model.name},mean}
    std: ${tvdata.timm:${model.name},std}
model:
  name: resnet18.a1_in1k
  pretrained: true
  label_smoothing: 0.1
trainer:
  max_epochs: 5
