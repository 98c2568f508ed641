"""The standalone project: settings from the environment, and the sample app."""
