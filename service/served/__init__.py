"""The served models: one file for each kind, and what they share."""
