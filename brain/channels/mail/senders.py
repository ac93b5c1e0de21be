"""Whether a person wrote a message, and whether it is the one that it names."""

import re
from email.message import EmailMessage

OUR_MARK = "X-Longarm-Reply"
MAX_HEADER_CHARACTERS = 4000
"""The time to parse a header grows faster than its length."""
_MACHINE_HEADERS = (
    "List-Id",
    "List-Unsubscribe",
    "X-Autoreply",
    "X-Autorespond",
    "X-Failed-Recipients",
    "X-MS-Exchange-Inbox-Rules-Loop",
)
_MACHINE_VALUES = {
    "Auto-Submitted": r"(?!no\b)",
    "Content-Type": r"multipart/report",
    "Precedence": r"auto_reply|bulk|junk|list",
    "Return-Path": r"<\s*>|<?mailer-daemon\b",
    "Subject": r"(auto(matic)?[ -]?(reply|response)|out of (the )?office|自动回复)\s*[:：]",
    "X-Apple-Action": r"vacation",
    "X-Auto-Response-Suppress": r".*\b(all|autoreply)\b",
}
_MACHINE_SENDER = re.compile(r"(mailer-daemon|postmaster|(do[_-]?not|no)[_-]?reply)[@+]")
_QUOTED_OR_COMMENT = re.compile(r'"(?:\\.|[^"\\])*"|\((?:\\.|[^()\\])*\)')


def automatic(message: EmailMessage, sender: str) -> str | None:
    """The sign that a program sent it."""
    signs = [name for name in _MACHINE_HEADERS if name in message]
    for name, pattern in _MACHINE_VALUES.items():
        if any(re.match(pattern, value.strip(), re.I) for value in message.get_all(name, ())):
            signs.append(name)
    if _MACHINE_SENDER.match(sender):
        signs.append("From")
    return f"It is automatic mail, by its {signs[0]} header." if signs else None


def proven(message: EmailMessage, sender: str, authserv_id: str | None) -> bool:
    """Only the topmost results count: the sender may have written any below our provider's."""
    results = raw_header(message, "Authentication-Results").lower()
    server, *verdicts = _QUOTED_OR_COMMENT.sub(" ", results).split(";")
    if not authserv_id or server.split()[:1] != [authserv_id.lower()]:
        return False
    dmarc = [words for words in map(str.split, verdicts) if words and words[0][:6] == "dmarc="]
    domain = f"header.from={sender.rpartition('@')[2]}"
    return len(dmarc) == 1 and dmarc[0][0] == "dmarc=pass" and domain in dmarc[0]


def raw_header(message: EmailMessage, name: str) -> str:
    """The topmost, undecoded: an encoded word inside it must not become syntax."""
    values = (value for its, value in message.raw_items() if its.lower() == name.lower())
    return next(values, "")[:MAX_HEADER_CHARACTERS]
