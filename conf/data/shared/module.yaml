# Every argument of the data module, so that none needs a `+`.
_target_: tvdata.DataModule
_convert_: all
train: null
val: null
test: null
predict: null  # a dataset, or val or test
fields: null
train_transforms: ${oc.select:augment.train,[]}
eval_transforms: ${oc.select:augment.eval,[]}
predict_transforms: null  # by default eval_transforms
normalize: imagenet
memory_format: channels_last
dtype: null
output: null  # a list of keys, to make each batch a tuple of their values
batch_size: 32
eval_batch_size: null
num_workers: auto
prefetch_bytes: null  # by default 4 GiB
shuffle: true
drop_last: false
sample_weights: null
sampler: null
repeats: 1
epoch_size: null
batch_by: null  # aspect makes training batches of similar shape
val_fraction: null
test_fraction: null
groups: null  # a column of the table; rows with the same value stay in one split
folds: null
fold: null
split_seed: 0
seed: null
cache: null  # a folder, or {folder: ..., max_side: ..., on_device: ..., key: ...}
decode: host
on_error: raise
max_skipped: 0.01
backend: auto
