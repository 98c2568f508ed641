"""Members that are pruned or erased: their batch remembers them, and goes with the last."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping

from django.db.models import Exists, OuterRef, Q

from jobs.core.states import JobState
from jobs.models import Job, StoredBatch
from jobs.store.settling import batches_of, lock, settle


def leave(job_ids: Collection[int], *, is_erasure: bool) -> None:
    """Take jobs that are about to be deleted out of their batches. The caller has locked them."""
    if not (ids := lock(batches_of(job_ids))):
        return
    if not is_erasure:
        settle(ids)
    members, ended = Job.objects.filter(id__in=job_ids).exclude(batch_id=None), defaultdict(list)
    for id, state, callback in members.values_list("batch_id", "state", "callback"):
        is_cut_short = is_erasure and state != JobState.SUCCEEDED
        ended[id or 0].append((JobState.CANCELLED.value if is_cut_short else state, callback))
    members.update(batch_id=None)
    for id, each in ended.items():
        is_spoilt = any(state != JobState.SUCCEEDED and not callback for state, callback in each)
        _remember(id, Counter(state for state, _ in each), is_spoilt=is_spoilt)
    settle(delete_deserted(ids))


def delete_deserted(ids: Collection[int]) -> set[int]:
    """Delete those that have no member left, and so on outwards. Returns the rest."""
    has_jobs = Exists(Job.objects.filter(batch_id=OuterRef("id")))
    inner = StoredBatch.objects.filter(parent_id=OuterRef("id"))
    # One inside that never had a member is no reason to stay.
    deserted = StoredBatch.objects.filter(~has_jobs, ~Exists(inner.filter(is_empty=False)))
    is_withheld = Q(is_cancelled=True, _on_success__isnull=False) | Q(is_spoilt=True)
    kept, looked_at = set[int](), {*ids}
    while looked_at:
        found = list(deserted.filter(id__in=looked_at).annotate(is_withheld=is_withheld))
        for batch in found:
            if batch.parent_id:
                has_lost = batch.is_withheld or bool(batch.gone.keys() - {JobState.SUCCEEDED})
                _remember(batch.parent_id, batch.gone, is_spoilt=has_lost and not batch.callback)
        deleted = {batch.id for batch in found}
        StoredBatch.objects.filter(Q(id__in=deleted) | Q(parent_id__in=deleted)).delete()
        kept = (kept | looked_at) - deleted
        looked_at = {batch.parent_id for batch in found if batch.parent_id}
    return kept


def _remember(id: int, states: Mapping[str, int], *, is_spoilt: bool) -> None:
    batch = StoredBatch.objects.filter(id=id)
    for gone, was_spoilt in batch.values_list("gone", "is_spoilt"):
        batch.update(gone=Counter(gone) + Counter(states), is_spoilt=is_spoilt or was_spoilt)
