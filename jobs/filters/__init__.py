"""The query string grammar that the dashboard, the API and the commands share."""
