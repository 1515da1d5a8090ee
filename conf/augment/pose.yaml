# Top-down pose, with the scale and rotation factors of Simple Baselines (Xiao et al., 2018). Each sample is
# one person, with a box. The paper's code draws scale and angle from clipped normals, with angles of up to 80
# degrees, and turns 60% of the samples. Here both are uniform, and all samples are turned unless you lower
# p_rotate to 0.6.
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
    p_rotate: 1.0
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
