# Instance segmentation after "Simple Copy-Paste" (Ghiasi et al., 2021): large-scale jitter, then objects of
# another sample pasted in. The samples need instance masks, as data.train.masks=true gives for COCO and YOLO.
size: ${oc.select:data.train.size,1024}
interpolation: bilinear
fill: 0.5

train:
  resize:
    _target_: tvdata.transforms.ScaleJitter
    target_size: {_target_: tvdata.cli.sizes.longer_side, size: "${augment.size}"}
    scale_range: [0.1, 2.0]
    interpolation: ${augment.interpolation}
  crop:
    _target_: tvdata.transforms.RandomCrop
    size: ${augment.size}
    pad_if_needed: true
    fill: ${augment.fill}
  flip:
    _target_: tvdata.transforms.RandomHorizontalFlip
    p: 0.5
  geometry: null
  paste:
    _target_: tvdata.transforms.CopyPaste
    p: 0.5
  sanitize:
    _target_: tvdata.transforms.SanitizeBoundingBoxes
    fit: masks
  colour: null

eval:
  letterbox:
    _target_: tvdata.transforms.Letterbox
    size: ${augment.size}
    interpolation: ${augment.interpolation}
    fill: ${augment.fill}
