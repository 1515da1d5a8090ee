# Every argument of the data module, so that none needs a `+`.
_target_: tvdata.DataModule
_convert_: all
train: null
val: null
test: null
predict: null
fields: null
train_transforms: ${oc.select:augment.train,[]}
eval_transforms: ${oc.select:augment.eval,[]}
normalize: imagenet
memory_format: channels_last
dtype: null
batch_size: 32
eval_batch_size: null
num_workers: auto
prefetch_bytes: null  # 4 GiB
shuffle: true
drop_last: false
sample_weights: null
sampler: null
repeats: 1
val_fraction: null
test_fraction: null
split_seed: 0
seed: null
cache: null  # a folder, or {folder: ..., max_side: ..., on_device: ..., key: ...}
decode: host
on_error: raise
max_skipped: 0.01
backend: auto
