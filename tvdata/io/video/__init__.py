"""Video files: how many frames they have, and decoding some of them with PyAV."""
