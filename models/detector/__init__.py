"""The detector: networks, ARSD, labels, training and evaluation."""
