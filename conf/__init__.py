"""Hydra config groups. Reach them with `hydra.searchpath: [pkg://tvdata.conf]`."""
