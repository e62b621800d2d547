"""The ranker: networks, SkyDistill, search logs, the simulator, training and evaluation."""
