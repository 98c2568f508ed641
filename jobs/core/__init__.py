"""Values and rules in plain Python, which need neither Django nor a database."""
