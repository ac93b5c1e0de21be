import base64
import hmac
import time

import pytest

from brain.channels.connector import Rejected
from tests.brain.channels.helpers import received

BODY = b'{"alert": {"name": "disk"}, "text": "\\u78c1\\u76d8"}'


def standard(id_="1", age=0, key=b"key"):
    at = str(int(time.time()) - age)
    digest = base64.b64encode(hmac.digest(key, f"{id_}.{at}.".encode() + BODY, "sha256")).decode()
    signatures = f"v1,anOlderKeys v1,{digest}"
    return {"webhook-id": id_, "webhook-timestamp": at, "webhook-signature": signatures}, BODY


@pytest.mark.parametrize("secret", ["key", "whsec_a2V5"])
async def test_standard_webhooks_are_checked_and_threaded_by_a_field(channel, secret):
    hooks = channel(webhook={"ops": {"secret": secret, "thread_field": "alert.name"}})
    events = [(await received(hooks, standard(id_), "ops"))[0] for id_ in "112"]
    assert events[0].key == events[1].key != events[2].key
    assert {event.thread for event in events} == {"ops/disk"} and "磁盘" in events[0].text
    for delivery, sender in (
        (standard(age=400), "ops"),
        (standard(key=b"x"), "ops"),
        (standard(), "other"),
    ):
        with pytest.raises(Rejected):
            await received(hooks, delivery, sender)


async def test_a_plain_signature_in_a_named_header_is_checked(channel):
    hook = {"secret": "key", "signature_header": "x-sig", "trusted": False}
    hooks, digest = channel(webhook={"ops": hook}), hmac.digest(b"key", BODY, "sha256").hex()
    [event] = await received(hooks, ({"x-sig": digest}, BODY), "ops")
    assert [event] == await received(hooks, ({"x-sig": f"sha256={digest}"}, BODY), "ops")
    assert event.trust == "unproven"
    with pytest.raises(Rejected):
        await received(hooks, ({"x-sig": digest}, BODY + b" "), "ops")
