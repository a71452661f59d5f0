"""From the totals of some tasks to an estimate and a bar for the whole input."""
