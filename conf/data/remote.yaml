defaults:
  - folder
  - _self_

train:
  root: ???  # a URL, such as s3://bucket/photos or zip://photos::photos.zip
  storage_options:  # passed to fsspec unless null. Hydra saves overrides, so keep secrets in the environment
    anon: null  # true for a public bucket
    endpoint_url: null
    profile: null
