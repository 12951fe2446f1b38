"""The scores `v'Av`, which every model here classifies by."""
