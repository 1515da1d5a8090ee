# What the multi-view presets share. Every view takes these entries and slots.
defaults:
  - centre_crop@_here_
  - _self_

interpolation: bicubic
flip:
  _target_: tvdata.transforms.RandomHorizontalFlip
  p: 0.5
geometry: null
jitter:
  _target_: tvdata.transforms.ColorJitter
  p: 0.8
gray:
  _target_: tvdata.transforms.RandomGrayscale
  p: 0.2
colour: null

train:
  views:
    _target_: tvdata.transforms.Views
    views: ${augment.views}
    counts: ${augment.counts}
