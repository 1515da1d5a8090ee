_target_: tvdata.cli.models.TimmClassifier
_convert_: all
name: resnet18
pretrained: false
size: ${oc.select:augment.size,null}  # for models that are built for one size
options: null  # further arguments of timm.create_model
channels: 3
lr: 0.001
weight_decay: 0.05
warmup: 0.1
label_smoothing: ${oc.select:augment.label_smoothing,0.0}
