"""Many solves of one model: `running` hands the `grid`'s points to one `series` or several, and fills the `table`."""
