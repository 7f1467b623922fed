"""The mathematics of a model: its tree, data, structure and derivatives. Nothing here knows that a solver exists."""
