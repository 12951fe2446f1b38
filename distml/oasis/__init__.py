"""OASIS: a bilinear similarity, learned online from triplets."""
