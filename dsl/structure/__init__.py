"""What kind of problem it is: the normal form, curvature and class."""
