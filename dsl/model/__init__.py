"""A model's problem, its data, and the builder through which both text and Python make one."""
