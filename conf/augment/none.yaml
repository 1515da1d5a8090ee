# Nothing random: training sees the view that evaluation sees.
defaults:
  - shared/centre_crop@_here_
  - _self_

train:
  resize: ${augment.eval.resize}
  crop: ${augment.eval.crop}
  geometry: null
  colour: null
