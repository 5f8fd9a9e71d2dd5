"""Random clusters that reach the corners of every scheduler filter.

All names and numbers come from small sets, so that matches, conflicts and exact fits are common.
"""
