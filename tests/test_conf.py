from datetime import timedelta

import pytest
from cryptography.fernet import Fernet
from django.core.exceptions import ImproperlyConfigured

from jobs import UndecryptableData
from jobs.codec.crypto import seal, unseal
from jobs.conf import config

pytestmark = pytest.mark.database_independent


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"ENCRYPTION_KEY": []}, 'Did you mean "ENCRYPTION_KEYS"'),
        ({"ENCRYPTION_KEYS": "hunter2"}, "list of strings"),
        ({"ENCRYPTION_KEYS": ["hunter2"]}, "entry 1 is not a Fernet key"),
        ({"DATABASE": "other"}, "alias in DATABASES"),
        ({"RETENTION": {"running": 5}}, "finished states"),
        ({"RETENTION": {"succeeded": 30}}, "unit of “30” is unclear"),
        ({"RETENTION": {"succeeded": "6M"}}, "unit of “6M” is unclear"),
        ({"QUERY_TIME_LIMIT": 0}, "above zero"),
        ({"FACET_INDEX": "no"}, "True or False"),
    ],
)
def test_a_bad_setting_is_named(settings, given, cause):
    settings.BACKWAVE = given
    with pytest.raises(ImproperlyConfigured, match=cause) as caught:
        config()
    assert "hunter2" not in str(caught.value)


def test_a_duration_may_be_text(configure):
    configure(RETENTION={"succeeded": "30d", "cancelled": 0}, DEPLOY_GRACE="90 min")
    assert config().retention == {"succeeded": timedelta(days=30), "cancelled": timedelta(0)}
    assert config().deploy_grace == timedelta(minutes=90)


def test_values_open_after_encryption_is_turned_on_and_after_a_new_key(configure):
    old, new = Fernet.generate_key(), Fernet.generate_key()
    stored = []
    for keys in ([], [old], [new, old]):
        configure(ENCRYPTION_KEYS=keys)
        stored.append(seal("fernet:text"))
    assert [value.partition(":")[0] for value in stored] == ["plain", "fernet", "fernet"]
    assert [unseal(value) for value in stored] == ["fernet:text"] * 3
    configure(ENCRYPTION_KEYS=[new])
    assert unseal(stored[2]) == "fernet:text"
    with pytest.raises(UndecryptableData, match="No key"):
        unseal(stored[1])
