# Detection as in YOLOv5: a mosaic on a canvas of twice the size, of which a zoomed and shifted middle is kept.
size: ${oc.select:data.train.size,640}
interpolation: bilinear
fill: 0.447  # 114 of 255

train:
  resize:
    _target_: tvdata.transforms.Resize
    size: null
    max_size: {_target_: tvdata.cli.sizes.longer_side, size: "${augment.size}"}
    interpolation: ${augment.interpolation}
  mosaic:
    _target_: tvdata.transforms.Mosaic
    size: {_target_: tvdata.cli.sizes.scaled, size: "${augment.size}", factor: 2.0}
    center_range: [0.25, 0.75]
    fill: ${augment.fill}
  affine:
    _target_: tvdata.transforms.RandomAffine
    degrees: 0
    translate: [0.05, 0.05]  # a tenth of the output
    scale: [0.5, 1.5]
    shear: null
    interpolation: ${augment.interpolation}
    fill: ${augment.fill}
  crop:
    _target_: tvdata.transforms.CenterCrop
    size: ${augment.size}
  flip:
    _target_: tvdata.transforms.RandomHorizontalFlip
    p: 0.5
  geometry: null
  sanitize:  # YOLOv5's thresholds. Here the edge of the canvas counts against visibility too.
    _target_: tvdata.transforms.SanitizeBoundingBoxes
    min_size: 2
    min_visibility: 0.1
    max_aspect_ratio: 100
  jitter:  # in place of YOLO's gains on hue, saturation and value
    _target_: tvdata.transforms.ColorJitter
    brightness: 0.4
    saturation: 0.7
    hue: 0.015
  colour: null

eval:
  letterbox:
    _target_: tvdata.transforms.Letterbox
    size: ${augment.size}
    interpolation: ${augment.interpolation}
    fill: ${augment.fill}
