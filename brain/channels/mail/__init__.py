"""Mail: in by IMAP or POST, out by SMTP."""
