import random
import uuid

import pytest

from jobs.operations.personal import kinds

pytestmark = pytest.mark.database_independent

LOOKS = {
    "email": [
        "ann@example.com",
        "Ann Lee <ANN.LEE+shop@mail.example.co.uk>",
        "user:ann@example.com,",
        "ann%40example.com",
        "zoë@bücher.example",
        "ann＠example.com",
    ],
    "phone": [
        "+14155550132",
        "tel:+44 (0)20 7946 0958",
        "%2B442079460958",
        "+1\xa0415\xa0555\xa00132",
        "(415) 555-0132",
        "415-555-0132",
        "415–555–0132",
        "1.415.555.0132",
        "020 7946 0958",
        "07700 900123",
        "06 39 98 12 34",
    ],
    "card": [
        "4111111111111111",
        "4111 1111 1111 1111",
        "card 5555-5555-5555-4444 exp",
        "3782 822463 10005",
        "6011111111111117",
        "2223003122003222",
    ],
    None: [
        "42",
        "4155550132",
        "1772616600",
        "1772616600123",
        "20260304093000",
        "2026-03-04",
        "04-03-2026",
        "04.03.2026 09:30",
        "2026-03-04T09:30:00+05:30",
        "2026-03-04 09:30:00.123456+0100",
        "203.113.100.200",
        "v1.2.3+20260304",
        "left-pad@1.3.0",
        "logo@2x.png",
        "celery@worker-1",
        "@billing",
        "4111111111111112",
        "ORD-2026-000123",
        "+12.50",
        "+37.7749295",
        "978-3-16-148410-0",
    ],
}


@pytest.mark.parametrize("kind", LOOKS)
def test_what_values_look_like(kind):
    assert {value: kinds("ref", value) for value in LOOKS[kind]} == {
        value: {kind} - {None} for value in LOOKS[kind]
    }


def test_bare_digits_are_a_phone_number_only_under_a_key_that_says_so():
    keys = ["phone", "customerPhone", "sms-to", "tel", "hotel", "cancelled", "phone_id", "phoneId"]
    assert [key for key in keys if kinds(key, "4155550132")] == keys[:4]


def test_uuids_and_hashes_never_look_personal():
    chance = random.Random(1)
    ids = [uuid.UUID(int=chance.getrandbits(128), version=4) for _ in range(10_000)]
    assert [text for id in ids for text in (str(id), id.hex) if kinds("ref", text)] == []
