"""Error messages: the latest of each job, and groups of them. They are sensitive."""
