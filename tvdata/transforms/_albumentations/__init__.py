"""Moving from Albumentations: converting its pipelines, and running those that do not convert."""
