"""What a replica shares between its parts."""

from dataclasses import dataclass

from brain.directory import Directory
from brain.settings import Settings
from session_store.bus import Bus
from session_store.database import Database


@dataclass(frozen=True)
class Services:
    settings: Settings
    db: Database
    bus: Bus
    directory: Directory
