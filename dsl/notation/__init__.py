"""Models written out: syntax from those that have none, and syntax as text or as LaTeX. No solve imports it."""
