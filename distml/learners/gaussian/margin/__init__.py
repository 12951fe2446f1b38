"""Large margins: `LargeMarginGMM`, and the training that the HMM shares with it."""
