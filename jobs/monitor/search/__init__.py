"""Finding keys and values from what someone types."""
