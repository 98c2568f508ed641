"""The JSON API and the metrics endpoint."""
