"""Hydra config groups. Reach them with `hydra.searchpath: [pkg://tvdata.conf]`."""

from omegaconf import OmegaConf

from tvdata.cli.pretrained import expected

# Hydra imports this package to find its groups, so the resolver is there in users' own apps too.
OmegaConf.register_new_resolver("tvdata.timm", expected, replace=True)
