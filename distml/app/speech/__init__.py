"""Speech corpora to labelled frames."""
