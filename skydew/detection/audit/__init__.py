"""Correcting a count: a person checks a few cells, which gives a total with an interval."""
