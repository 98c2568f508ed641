"""An app that only the demo installs. Anywhere else, workers would fire its schedules."""
