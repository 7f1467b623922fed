"""What all engines share: options, candidates, linear solvers, and the measures of optimality."""
