"""Derivatives of expressions, and the compiled functions that engines minimise."""
