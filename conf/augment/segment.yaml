# Semantic segmentation after DeepLab: a shorter side of half to twice the size, a crop and a flip.
# DeepLab scales each image by 0.5 to 2 of its own size in steps of 0.25, and pads with the mean colour,
# which is crop.fill=mean here. mmsegmentation also sets crop.max_class_share=0.75.
size: ${oc.select:data.train.size,512}
interpolation: bilinear

train:
  resize:
    _target_: tvdata.transforms.RandomResize
    min_size: {_target_: tvdata.cli.sizes.longer_side, size: "${augment.size}", factor: 0.5}
    max_size: {_target_: tvdata.cli.sizes.longer_side, size: "${augment.size}", factor: 2.0}
    interpolation: ${augment.interpolation}
  crop:
    _target_: tvdata.transforms.RandomCrop
    size: ${augment.size}
    pad_if_needed: true
    fill: 0
    around: null
    p_around: 1.0
    max_class_share: null
  flip:
    _target_: tvdata.transforms.RandomHorizontalFlip
    p: 0.5
  geometry: null
  colour: null

eval:
  resize:
    _target_: tvdata.transforms.Resize
    size: {_target_: tvdata.cli.sizes.longer_side, size: "${augment.size}"}
    interpolation: ${augment.interpolation}
  pad:
    _target_: tvdata.transforms.PadToLargest
    multiple: 1
