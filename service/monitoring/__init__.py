"""Logs, metrics, the objective and traces."""
