"""The device's side of a batch: tables and packed pixels in, tensors out."""
