"""Decoding once: a store of pixels on disk, and datasets that read from it."""
