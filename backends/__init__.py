"""Solving: the driver, then one folder for each engine, then the numerics that they share."""
