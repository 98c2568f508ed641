"""The jobs that a query selects, counted in plain SQL or from the facet index."""
