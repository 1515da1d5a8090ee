defaults:
  - _self_
  - data: demo
  - augment: basic
  - model: small
  - trainer: default
  - recipe: null

seed: 0
ckpt_path: null  # a checkpoint to resume from, to predict with or to export
preprocessing: checkpoint  # for predict and export; `config` takes it from the groups augment and data instead

predict:
  root: null  # a folder of images; without it, data.predict says what to predict on
  file: null  # by default predictions.csv in the run's folder
  tta: null  # `flip` averages the scores of each image and of its mirror image
export:
  file: null  # by default model.onnx in the run's folder
preview:
  path: null  # by default preview.png in the run's folder
  split: train
  samples: 4  # a number, or a list of indices
  draws: null
  epoch: 0
  size: 224
check:
  json: false
  limit: null  # the most samples to read per split
bench:
  json: false
  seconds: 3  # per stage
  model: true
cache:
  compact: false  # drop outdated entries from the folder data.cache, instead of filling it
  unused_days: null  # with compact, also drop what no run has opened for this many days

hydra:
  job:
    name: tvdata
  job_logging:
    formatters:
      plain:
        format: "%(message)s"
    handlers:
      console:
        formatter: plain
    loggers:  # These report each request for a model's weights.
      httpx: {level: WARNING}
      httpx2: {level: WARNING}
  help:
    template: |
      usage: tvdata COMMAND [-m] [--cfg job] [GROUP=OPTION ...] [KEY=VALUE ...]

      Groups and their options:

      $APP_CONFIG_GROUPS
      Keys and their values:

      $CONFIG
      -m sweeps over comma-separated values. --hydra-help lists Hydra's other flags.
