# Top-down pose, with the scale and rotation factors of Simple Baselines (Xiao et al., 2018), drawn
# uniformly where its code draws them from a normal. Each sample is one person, with a box.
size: ${oc.select:data.train.size,${oc.create:[256,192]}}
interpolation: bilinear
padding: 1.25

train:
  crop:
    _target_: tvdata.transforms.CropToBox
    size: ${augment.size}
    padding: ${augment.padding}
    scale: [0.7, 1.3]
    degrees: 40
    translate: 0
    interpolation: ${augment.interpolation}
  flip:
    _target_: tvdata.transforms.RandomHorizontalFlip
    p: 0.5
  geometry: null
  colour: null

eval:
  crop:
    _target_: tvdata.transforms.CropToBox
    size: ${augment.size}
    padding: ${augment.padding}
    interpolation: ${augment.interpolation}
