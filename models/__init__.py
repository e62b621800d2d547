"""Networks, losses, data readers, training and evaluation."""
