"""OASIS: a bilinear similarity `p' W q`, learned online from triplets, after Chechik et al.

The loss of a triplet and its passive-aggressive step are `update.learn`. `triplets` draws them, and
`step_size` chooses C.
"""
