"""How long jobs run and wait: percentiles, slow jobs' tags, and changes."""
