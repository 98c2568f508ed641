"""A module for each page or fragment."""
