"""NCA: a linear map under which a row's softmax over the other rows falls on its classmates.

=================================  ==================================================
Part                               Where
=================================  ==================================================
The softmax, and the gradient      `softmax.strips`, which MEGM shares
The two losses                     `losses.contrastive`, `losses.expected_errors`
The rows that vote on each other   `batches.batch_order`, `batches.InBatches`
The starting map                   `start.whitening`, `start.leading_axes`
=================================  ==================================================
"""
