"""The served models. No code outside this folder knows one task from the other."""
