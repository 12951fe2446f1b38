"""Data and model files: the only place that imports h5py."""
