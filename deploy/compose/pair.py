"""Pairs the hosted device once, from a container that may reach the database.

Usage: pair.py NAME ADDRESS HOME ROOT. The device dials ADDRESS, not the public one.
"""

import asyncio
import sys
from pathlib import Path

from brain.gateway.authority import PAIRING_LIFE, Authority
from brain.settings import load_settings
from brain.vault import Vault
from hands_daemon import pairing
from hands_daemon.identity import is_paired
from protos.pairing import encode_token
from session_store import devices
from session_store.database import Database


async def new_token(name: str, address: str) -> str:
    settings = load_settings()
    assert settings.database_url
    db = await Database.open(settings.database_url.get_secret_value())
    try:
        token, key = (await Authority.load(db, Vault.of(settings))).for_pairing(name, address)
        await db.run(devices.offer_pairing, name, key, PAIRING_LIFE.total_seconds())
    finally:
        await db.close()
    return encode_token(token)


if __name__ == "__main__":
    name, address, home, root = sys.argv[1:]
    if not is_paired(Path(home)):
        pairing.pair(Path(home), asyncio.run(new_token(name, address)), [Path(root)], "full")
