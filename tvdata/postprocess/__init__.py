"""What follows a batch: the formats that detectors take, and mapping predictions back."""
