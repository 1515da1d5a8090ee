# Any other argument of lightning.Trainer can be added with a `+`.
_target_: tvdata.cli.builders.trainer
_convert_: all
default_root_dir: ${hydra:runtime.output_dir}
max_epochs: 6
max_steps: -1
accelerator: auto
strategy: auto
devices: 1
num_nodes: 1
precision: 32-true
accumulate_grad_batches: 1
gradient_clip_val: null
limit_train_batches: null
limit_val_batches: null
check_val_every_n_epoch: 1
num_sanity_val_steps: 2
log_every_n_steps: 5
deterministic: null
fast_dev_run: false
enable_progress_bar: true
enable_model_summary: false
enable_checkpointing: true
logger:
  _target_: lightning.pytorch.loggers.CSVLogger
  save_dir: ${..default_root_dir}
  name: logs
callbacks:
  channels_last:
    _target_: tvdata.ChannelsLast
  checkpoint:
    _target_: tvdata.cli.builders.checkpoint
    dirpath: ${...default_root_dir}/checkpoints
    filename: null
    monitor: null
    mode: null  # min for a loss or an error, else max
    save_top_k: 1
