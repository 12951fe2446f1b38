"""What MEGM and NCA share: a loss of each row's softmax over the other rows, and its gradient."""
