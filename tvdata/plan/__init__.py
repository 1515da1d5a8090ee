"""Plans: what will happen to each sample of a batch, decided before any pixel is read."""
