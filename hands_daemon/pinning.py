"""Opens what bubblewrap is to mount, at the last moment and through no link.

Given a path, bubblewrap would follow a link that another sandboxed command swapped in after the
daemon looked, and mount what lies outside. Given a descriptor, it mounts exactly that.
"""

import os
import resource
import sys
from contextlib import ExitStack

LAUNCHER = [sys.executable, "-I", "-S", __file__]
"""Put before bubblewrap's arguments. The keeper does the same work without the interpreter."""


def pin(argv: list[str], opened: ExitStack) -> tuple[list[str], list[int]]:
    """The arguments with each path to open replaced by its descriptor, and the descriptors."""
    argv, descriptors = argv.copy(), []
    _make_room(argv.count("--bind-fd") + argv.count("--ro-bind-fd"))
    for index in range(1, argv.index("--")):
        if argv[index - 1] in ("--bind-fd", "--ro-bind-fd"):
            descriptor = os.open(argv[index], os.O_PATH)
            opened.callback(os.close, descriptor)
            if os.readlink(f"/proc/self/fd/{descriptor}") != argv[index]:
                raise OSError(f"{argv[index]} changed as the sandbox was made. Try again.")
            argv[index] = str(descriptor)
            descriptors.append(descriptor)
    return argv, descriptors


def _make_room(descriptors: int) -> None:
    """A folder of many repositories needs more open files than a login or a service starts with."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 4 * descriptors > soft:
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(4 * descriptors, hard), hard))


def main() -> None:
    import signal

    try:
        argv, descriptors = pin(sys.argv[1:], ExitStack())
    except OSError as error:
        sys.exit(str(error))
    for descriptor in descriptors:
        os.set_inheritable(descriptor, True)
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execv(argv[0], argv)


if __name__ == "__main__":
    main()
