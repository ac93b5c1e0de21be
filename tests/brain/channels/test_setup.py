import subprocess
import sys

import pytest

from brain.failure import Failure
from brain.settings import load_settings
from tests.support.machine import clean_environment


@pytest.mark.parametrize(
    ("section", "words"),
    [
        ('github = {token = "t", login = ""}', r"GITHUB__LOGIN.*missing.*name of the account"),
        ('github = {token = "t", login = "a", repos = ["shop"]}', "OWNER/NAME"),
        ('github = {token = "t", login = "a", repos = ["a/b"]}', r"WEBHOOK_SECRET.*`poll`"),
        ('slack = {bot_token = "t"}', r"SIGNING_SECRET.*`app_token`"),
        ('feishu = {app_id = "a", app_secret = "s"}', r"ENCRYPT_KEY.*`long_connection`"),
        ('email = {address = "a@b", imap = {host = "h"}}', r"IMAP__PASSWORD.*missing"),
        ('calendar = {feeds = {a = "a.ics"}}', r"TIME_ZONE.*Europe/Berlin"),
        ("webhook.ops = {trusted = false}", r"WEBHOOK__OPS__SECRET.*missing"),
    ],
)
def test_a_forgotten_setting_is_named_with_what_to_put_in_it(section, words, tmp_path, monkeypatch):
    (tmp_path / "longarm.toml").write_text(f"[channels]\n{section}")
    monkeypatch.setenv("LONGARM_CONFIG", str(tmp_path / "longarm.toml"))
    with pytest.raises(Failure, match=words):
        load_settings()


def test_a_channel_that_is_not_configured_is_not_imported():
    script = "import sys, brain.app; print(*sys.modules)"
    loaded = subprocess.check_output(
        [sys.executable, "-c", script], env=clean_environment()
    ).split()
    assert b"brain.channels.plugin" in loaded
    assert not {b"icalendar", b"imap_tools", b"aiosmtplib", b"brain.channels.http"} & set(loaded)
