"""Proposes edits, proves them in simulation, ranks them and prints them."""
