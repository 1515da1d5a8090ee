"""From datasets to packed batches: splits, class lists, the epoch's order, and the loader."""
