"""Sample job types, the reference workload and the demo."""
