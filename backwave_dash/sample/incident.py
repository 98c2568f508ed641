"""What is planted: an incident, in which one job type fails for one tag, and a regression."""

from dataclasses import dataclass
from datetime import timedelta

from backwave_dash.sample import errors, mix
from backwave_dash.sample import jobs as types
from backwave_dash.sample.services import Fault
from jobs import JobTag, db, monitor, operations
from jobs.models import Audit, FailureRecord

_FAULTS = (
    (
        types.charge_card,
        Fault(errors.CertificateExpired, "the client certificate has expired"),
    ),
    (
        types.send_invoice,
        Fault(errors.SigningKeyRevoked, "the key that signs invoices was revoked"),
    ),
    (
        types.post_to_ledger,
        Fault(errors.SchemaMismatch, 'column "tax_code" does not exist on this shard'),
    ),
)

_TAGS = (
    *(JobTag.keyed("region", region) for region in ("eu", "us", "apac", "uk", "latam")),
    JobTag.label("priority"),
    JobTag.keyed("amount-band", "high"),
    *(JobTag.keyed("tenant", tenant) for tenant in mix.TENANT.values[:100:4]),
)


@dataclass(frozen=True, slots=True)
class Cause:
    tag: JobTag
    kind: mix.WorkloadType
    fault: Fault


@dataclass(frozen=True, slots=True)
class Incident:
    """What was planted. Exactly ``job_ids`` have this error type, and all of them have the tag."""

    tag: JobTag
    wire_name: str
    error_type: str
    job_ids: list[int]


def cause_for(seed: int) -> Cause:
    job_type, fault = _FAULTS[seed % len(_FAULTS)]
    kind = next(kind for kind in mix.WORKLOAD_TYPES if kind.job_type is job_type)
    return Cause(_TAGS[seed % len(_TAGS)], kind, fault)


def plant_regression(incident: Incident) -> None:
    """Mark the largest other failure as resolved two days ago. It has happened again since."""
    others = (each for each in monitor.list_failures() if each.error_type != incident.error_type)
    fingerprint, then = next(others).fingerprint, db.now() - timedelta(days=2)
    operations.resolve_failure(fingerprint, actor="operator", reason="Fixed by today's deploy.")
    FailureRecord.objects.filter(pk=fingerprint).update(resolved_at=then)
    Audit.objects.filter(fingerprint=fingerprint).update(at=then)
