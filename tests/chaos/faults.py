"""The faults, and a seeded schedule in which they overlap."""

import random
import signal
import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

from tests.support import until

AT_ONCE = 3


@contextmanager
def killed(program):
    assert program.process.running(), f"it had exited by itself: {program.process.output()}"
    program.kill()
    yield
    _revive(program)


@contextmanager
def drained(replica):
    replica.send(signal.SIGTERM)
    yield
    assert replica.process.wait(90) == 0, replica.process.output()
    _revive(replica)


@contextmanager
def frozen(target):
    target.process.send(signal.SIGSTOP)
    yield
    target.process.send(signal.SIGCONT)


@contextmanager
def crashed(server):
    server.crash()
    yield
    server.start()


@contextmanager
def cut(link):
    link.cut()
    yield
    link.restore()


@contextmanager
def silenced(link):
    link.silence()
    yield
    link.restore()


def _revive(program):
    """A replica that starts without its database exits, and is started again as by a supervisor."""

    def up():
        if not program.process.running():
            program.spawn()
        return program.ready() if hasattr(program, "ready") else True

    until(up, f"{program.log.stem} is back", 300)


class Fault(NamedTuple):
    name: str
    strike: Any
    target: Any
    pause: float
    """Since the fault before it began."""
    seconds: float


@dataclass
class Struck:
    name: str
    target: Any
    began: float
    ended: float


def _kinds(cluster):
    """By name: how to strike, what, and for how long at most.

    The longest freezes and silences outlast both a lease and gRPC's keep-alive.
    """
    network = [cluster.stack.network]
    kinds = {
        "kill a replica": (killed, cluster.replicas, 2),
        "drain a replica": (drained, cluster.replicas, 1),
        "freeze a replica": (frozen, cluster.replicas, 12),
        "kill a daemon": (killed, cluster.devices, 2),
        "freeze a daemon": (frozen, cluster.devices, 12),
        "cut the devices off": (cut, network, 2),
        "silence the devices": (silenced, network, 12),
        "cut a replica off": (cut, cluster.links, 5),
        "silence a replica": (silenced, cluster.links, 8),
        "crash Postgres": (crashed, [cluster.postgres], 4),
    }
    if cluster.redis:
        kinds["crash Redis"] = (crashed, [cluster.redis], 6)
        kinds["freeze Redis"] = (frozen, [cluster.redis], 8)
    if cluster.pooler:
        kinds["crash PgBouncer"] = (crashed, [cluster.pooler], 2)
    return kinds


def schedule(cluster, seed, pause, longest):
    """Endless. Kinds are dealt like cards, so each comes once before any comes twice."""
    dice, kinds, deck = random.Random(seed), _kinds(cluster), []
    while True:
        deck = deck or dice.sample(list(kinds), len(kinds))
        strike, targets, most = kinds[name := deck.pop()]
        seconds = min(dice.uniform(0.1, most), longest)
        yield Fault(name, strike, dice.choice(targets), dice.uniform(0, 2 * pause), seconds)


def inflict(faults, report):
    """Returns once all have healed. One target suffers one fault at a time."""
    busy, room = defaultdict(threading.Lock), threading.Semaphore(AT_ONCE)

    def one(fault, lock):
        try:
            with lock:
                began = time.time()
                with fault.strike(fault.target):
                    time.sleep(fault.seconds)
                struck = Struck(fault.name, fault.target, began, time.time())
        finally:
            room.release()
        report(struck)
        return struck

    with ThreadPoolExecutor(AT_ONCE) as threads:
        begun = []
        for fault in faults:
            time.sleep(fault.pause)
            room.acquire()
            if any(each.done() and each.exception() for each in begun):
                break
            begun.append(threads.submit(one, fault, busy[id(fault.target)]))
        return [each.result() for each in begun]
