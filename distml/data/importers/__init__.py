"""Every other format: one reader each, whose pieces are joined into HDF5."""
