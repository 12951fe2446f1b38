"""What every layer shares: checks of options, labels, samples, errors and progress."""
