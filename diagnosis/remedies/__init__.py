"""Edits, and proposing, simulating, ranking and rendering them."""
