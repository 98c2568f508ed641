from io import StringIO

import pytest
from cryptography.fernet import Fernet
from django.core.management import CommandError, call_command

from jobs import monitor
from jobs.codec.encoding import encode_output
from jobs.models import Job, KeySecret
from jobs.store import rekey as store
from tests.support.rows import make_job

pytestmark = pytest.mark.django_db

OLD, NEW = Fernet.generate_key(), Fernet.generate_key()


@pytest.fixture(autouse=True)
def secret_in_plain_text(db):
    """It is one more value to encrypt."""
    KeySecret.objects.update(_value="plain:secret")


def rekey(*arguments):
    call_command("backwave_rekey", *arguments, stdout=(output := StringIO()))
    return output.getvalue()


def test_moves_plain_and_old_values_to_the_newest_key_and_resumes(configure, monkeypatch):
    monkeypatch.setattr(store, "BATCH", 2)
    ids = []
    for keys in ([], [OLD], [NEW, OLD]):
        configure(ENCRYPTION_KEYS=keys)
        ids += [make_job("succeeded", kwargs={"é": 1}, output="out"), make_job("dead_lettered")]
    before = [monitor.get_sensitive_data(id) for id in ids]

    assert rekey("--dry-run") == "Would re-encrypt 9 of 13 values.\n"
    next(store.rekey())
    assert rekey() == "Re-encrypted 7 of 13 values.\n"
    assert rekey() == "Re-encrypted 0 of 13 values.\n"

    configure(ENCRYPTION_KEYS=[NEW])
    assert [monitor.get_sensitive_data(id) for id in ids] == before


def test_reports_what_no_key_opens_and_leaves_it(configure):
    configure(ENCRYPTION_KEYS=[OLD])
    locked = make_job()
    configure(ENCRYPTION_KEYS=[])
    make_job()
    with pytest.raises(CommandError, match="is empty"):
        rekey()

    configure(ENCRYPTION_KEYS=[NEW])
    with pytest.raises(CommandError, match=f"No key opens 1 .* jobs: {locked}"):
        rekey()

    configure(ENCRYPTION_KEYS=[NEW, OLD])
    assert rekey() == "Re-encrypted 1 of 3 values.\n"


def test_does_not_overwrite_what_a_worker_wrote_meanwhile(configure, monkeypatch):
    id = make_job("succeeded", output="old")
    keys = store.config().encryption_keys
    configure(ENCRYPTION_KEYS=[NEW, *keys])

    def unseal(stored, real=store.unseal):
        if real(stored) == '"old"':
            Job.objects.filter(id=id).update(_output=encode_output("new"))
        return real(stored)

    monkeypatch.setattr(store, "unseal", unseal)
    assert rekey() == "Re-encrypted 2 of 3 values.\n"
    assert monitor.get_sensitive_data(id).output == "new"
