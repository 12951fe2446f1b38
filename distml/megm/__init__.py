"""MEGM: the metric under which a Gaussian vote of the other rows best predicts each label."""
