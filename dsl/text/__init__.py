"""Elaboration: from a syntax tree and data to a problem."""
