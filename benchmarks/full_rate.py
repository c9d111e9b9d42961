"""`doakit live` at a KrakenSDR's full rate, fed by `doakit receiver` on loopback. See --help.

The viewers are WebSocket clients that behave as the page does, but for one that never reads. With --browser, one more
is the page itself in headless Chromium. Latency runs from a frame's last byte to the viewer.
"""

from timing import print_table  # isort: skip

import argparse
import asyncio
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import AsyncExitStack, ExitStack
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import psutil
from websockets.asyncio.client import connect

SCENE = Path(__file__).parents[1] / "examples" / "scenes" / "walk.toml"
SETTLING_S = 5
# Runs after the page's own handler has drawn the view.
PROBE = """
const Plain = WebSocket;
window.shown = [];
WebSocket = class extends Plain {
  set onmessage(show) {
    super.onmessage = (event) => {
      show(event);
      shown.push([JSON.parse(event.data).view.frame?.clock_s, Date.now() / 1e3]);
    };
  }
};
"""


def doakit(stack, *words, **streams):
    command = [sys.executable, "-m", "doakit", *map(str, words)]
    process = stack.enter_context(subprocess.Popen(command, stdin=subprocess.DEVNULL, text=True, **streams))
    stack.callback(process.terminate)
    return process


async def watch(address, seen):
    async with connect(address + "ws/view", proxy=None) as link:
        async for message in link:
            now_s, view = time.monotonic(), json.loads(message)["view"]
            seen.append((view["frame"] and view["frame"]["clock_s"], now_s, view["counts"]))
            await link.send("shown")


async def never_read(stack, address):
    link = socket.socket()
    link.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
    link.connect(("127.0.0.1", urlsplit(address).port))
    viewer = await stack.enter_async_context(connect(address + "ws", sock=link, ping_interval=None, close_timeout=0))
    viewer.transport.pause_reading()


async def open_page(stack, address):
    from playwright.async_api import async_playwright

    playwright = await stack.enter_async_context(async_playwright())
    flags = ["--disable-gpu", "--disable-background-networking", "--disable-component-update", "--no-proxy-server"]
    browser = await playwright.chromium.launch(
        executable_path=shutil.which("chromium"), args=flags, chromium_sandbox=os.geteuid() != 0
    )
    page = await browser.new_page()
    await page.add_init_script(PROBE)
    await page.goto(address)
    return page


def latency(sightings, after_s):
    """From pairs of a frame's arrival and the time at which one viewer had it; each frame counts once per viewer."""
    delays_ms = [
        1e3 * (shown_s - arrived_s)
        for viewer in sightings
        for arrived_s, shown_s in {pair[0]: pair[1] for pair in reversed(viewer)}.items()
        if arrived_s and arrived_s > after_s
    ]
    return "median {:.0f} ms, 99 % within {:.0f} ms".format(*np.percentile(delays_ms, (50, 99)))


async def measure(process, address, options):
    async with AsyncExitStack() as stack:
        sockets, sightings = address.replace("http", "ws", 1), [[] for _ in range(options.viewers - 1)]
        page = await open_page(stack, address) if options.browser else None
        tasks = [asyncio.create_task(watch(sockets, seen)) for seen in sightings]
        await never_read(stack, sockets)
        await asyncio.sleep(SETTLING_S)
        start_s, cpu_s, memory_mb = time.monotonic(), sum(process.cpu_times()[:2]), []
        while time.monotonic() - start_s < options.seconds:
            await asyncio.sleep(1)
            memory_mb.append(process.memory_info().rss / 1e6)
        share = (sum(process.cpu_times()[:2]) - cpu_s) / (time.monotonic() - start_s)
        assert not any(task.done() for task in tasks), "a viewer lost its connection"
        counts, fifths = sightings[0][-1][2], np.array_split(memory_mb, 5)
        rows = [
            ("Frames", f"{counts['frames']}, of which {counts['dropped']} dropped"),
            ("CPU", f"{share:.1%} of one core"),
            ("Most memory in each fifth of the run", ", ".join(f"{part.max():.0f}" for part in fifths) + " MB"),
            ("To a viewer's socket", latency(sightings, start_s)),
        ]
        if page:
            lead_s = time.time() - time.monotonic()
            shown = [(arrived_s, unix_s - lead_s) for arrived_s, unix_s in await page.evaluate("shown")]
            rows.append(("Drawn in Chromium", latency([shown], start_s)))
        for task in tasks:
            task.cancel()
        return [*rows, ("Load on the machine", f"{os.getloadavg()[0]:.1f}")]


def main():
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to `doakit live`.")
    parser.add_argument("--seconds", type=int, default=300)
    parser.add_argument("--viewers", type=int, default=20, choices=range(2, 100), metavar="N")
    parser.add_argument("--generation", type=int, default=1)
    parser.add_argument("--browser", action="store_true")
    parser.add_argument("--posterior", action="store_true", help="train the default model, and use it for MUSIC")
    options, others = parser.parse_known_args()
    with ExitStack() as stack:
        if options.posterior:
            model = Path(stack.enter_context(tempfile.TemporaryDirectory()), "model.doa")
            doakit(stack, "train", "--array", "kraken:0.2", "--frequency", "433.92MHz", "-o", model).wait()
            others += ["--model", model]
        words = ("receiver", SCENE, "--port", 0, "--generation", options.generation)
        source = doakit(stack, *words, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL).stdout.readline().strip()
        words = ("live", source, "--array", "kraken:0.2", "--port", 0, *others)
        live = doakit(stack, *words, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
        address = next(line.split()[1] for line in live.stderr if line.startswith("Dashboard"))
        print_table(["Measure", "Result"], asyncio.run(measure(psutil.Process(live.pid), address, options)))


if __name__ == "__main__":
    main()
