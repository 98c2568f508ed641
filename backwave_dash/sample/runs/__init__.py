"""An app, so that the demo's worker finds these job types."""
