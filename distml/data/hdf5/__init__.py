"""HDF5 data, which is read in place and written as a stream."""
