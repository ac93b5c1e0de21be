"""Whether an offer carries an approval that this device accepts."""

import os

from hands_daemon.policy import Policy
from protos.hands_pb2 import Offer


def new_nonce() -> bytes:
    return os.urandom(16)


def is_approved(offer: Offer, nonce: bytes, device: str, policy: Policy) -> bool:
    """`nonce` is the one that the device stored when it asked about this job."""
    if not nonce or offer.approval.nonce != nonce:
        return False
    if not policy.approvers:
        return True
    from protos.approval import is_signed, statement

    signed = statement(device, offer.job, nonce, offer.action)
    return is_signed(signed, offer.approval.signature, policy.approvers)
