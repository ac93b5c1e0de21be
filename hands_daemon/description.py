"""What a device tells the brain about itself."""

import os
import shutil

from hands_daemon import VERSION
from hands_daemon.policy import Policy
from protos.hands_pb2 import Description

SHELL = shutil.which("bash") or "/bin/sh"
CAPABILITIES = ("command", "output")


def describe(policy: Policy, paused: bool = False) -> Description:
    system = os.uname()
    return Description(
        version=VERSION,
        capabilities=CAPABILITIES,
        system=f"{system.sysname} {system.release} {system.machine}",
        shell=SHELL,
        roots=policy.roots,
        trust=policy.trust,
        limit=policy.limit,
        approvers=policy.approvers,
        paused=paused,
    )
