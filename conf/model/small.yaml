_target_: tvdata.cli.models.SmallClassifier
_convert_: all
width: 16
channels: 3
lr: 0.005
weight_decay: 0.05
warmup: 0.1
label_smoothing: ${oc.select:augment.label_smoothing,0.0}
