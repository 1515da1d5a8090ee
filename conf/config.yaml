defaults:
  - _self_
  - data: demo
  - augment: basic
  - model: small
  - trainer: default
  - recipe: null

seed: 0
ckpt_path: null  # a checkpoint to resume from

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
  help:
    template: |
      usage: tvdata COMMAND [-m] [--cfg job] [GROUP=OPTION ...] [KEY=VALUE ...]

      Groups and their options:

      $APP_CONFIG_GROUPS
      Keys and their values:

      $CONFIG
      -m sweeps over comma-separated values. --hydra-help lists Hydra's other flags.
