"""Where alerts join the rest. Django imports this as it starts."""

from jobs.alerts.redaction import erase_from_alerts, saved_predicates, written_names
from jobs.operations.redaction import TagHolder, holders

holders.append(TagHolder(erase_from_alerts, written_names, saved_predicates))
