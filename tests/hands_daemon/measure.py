"""The daemon's figures in docs/devices.md: `uv run python -m tests.hands_daemon.measure`."""

import asyncio
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import psutil

from protos.hands_pb2 import Action, Read, Report
from tests.hands_daemon.conftest import Laptop
from tests.hands_daemon.stand_in import StandIn, command


async def perform(gateway, action, total, width):
    """Offers an action `total` times, `width` to a frame. Returns the seconds that took."""
    await gateway.clock()
    began, jobs = time.perf_counter(), []
    for _ in range(total // width):
        offers = [gateway.offer_of(action) for _ in range(width)]
        gateway.send(acks=jobs, offers=offers, heard_clock_ms=gateway.frames[-1].clock_ms)
        jobs = [offer.job for offer in offers]
        for job in jobs:
            report = await gateway.answer(job)
            assert report.state == Report.DONE, report
            assert not report.result.is_error and not report.result.exit_code, report
    gateway.send(acks=jobs)
    return time.perf_counter() - began


async def measure(gateway, laptop):
    daemon = psutil.Process(laptop.process.pid)

    def cpu():
        return sum(daemon.cpu_times()[:2])

    await asyncio.sleep(2)
    before = cpu()
    await asyncio.sleep(10)
    print(f"idle: {daemon.memory_info().rss / 1e6:.0f} MB, {(cpu() - before) * 10:.1f}% of a core")

    (laptop.root / "small").write_text("hello\n" * 10)
    before = cpu()
    await perform(gateway, Action(read=Read(path="small")), 8000, 32)
    print(f"a small read: {(cpu() - before) / 8:.2f} ms of CPU")

    ratios = []
    for _ in range(10):  # by turns, so that other load falls on both
        began = time.perf_counter()
        for _ in range(96):
            subprocess.run(["bash", "-c", "true"])
        local = time.perf_counter() - began
        ratios.append(await perform(gateway, command("true"), 96, 16) / local)
    print(f"many commands: {statistics.median(ratios):.1f} times a local loop")
    print(f"keeper: {daemon.children()[0].memory_info().rss / 1e6:.0f} MB")

    subprocess.run(["git", "init", "-q", laptop.root], check=True)
    seconds = {"full": [], "workspace": []}
    for trust in [*seconds] * 10:
        laptop.write_policy(f'trust = "{trust}"')
        seconds[trust] += [await perform(gateway, command("true"), 1, 1) for _ in range(20)]
    bare, sandboxed = (statistics.median(each) * 1000 for each in seconds.values())
    print(f"one command: {bare:.1f} ms; the sandbox adds {sandboxed - bare:.1f} ms")


async def main(folder):
    await (gateway := StandIn()).start()
    laptop = Laptop(folder, gateway)
    laptop.env["TMPDIR"] = str(folder)
    try:
        await laptop.pair()
        await laptop.start(process=True)
        await measure(gateway, laptop)
    finally:
        await laptop.kill()
        await gateway.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        asyncio.run(main(Path(temporary)))
