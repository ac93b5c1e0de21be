"""`python -m hands_daemon` is `longarm-hands`."""

from hands_daemon.cli import main

main()
