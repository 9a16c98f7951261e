"""Runs `wrangler dev` on loopback, for the live demo, the tests and the benchmarks."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

from kvd1.errors import StoreError

_START_SECONDS = 180  # the first run may download Wrangler


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


@contextmanager
def dev_server(
    folder: Path, wrangler: Sequence[str], env: Mapping[str, str] = os.environ
) -> Iterator[str]:
    """Serves the Worker in `folder`, and gives its address."""
    port, log = _free_port(), folder / "wrangler.log"
    quiet = {"WRANGLER_SEND_METRICS": "false", "CLOUDFLARE_CF_FETCH_ENABLED": "false"}
    private = {"WRANGLER_REGISTRY_PATH": str(folder / ".wrangler/registry")}
    flags = [
        "--ip",
        "127.0.0.1",
        "--port",
        str(port),
        "--inspector-port",
        "0",
        "--log-level",
        "warn",
    ]
    with log.open("wb") as output:
        process = subprocess.Popen(
            [*wrangler, "dev", *flags],
            cwd=folder,
            env={**env, **quiet, **private},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        url = f"http://127.0.0.1:{port}"
        _wait_for(url, process, log)
        yield url
    finally:
        if sys.platform == "win32":
            subprocess.run(
                ["taskkill", "/T", "/F", "/PID", str(process.pid)], capture_output=True, check=False
            )
        else:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _wait_for(url: str, process: subprocess.Popen[bytes], log: Path) -> None:
    deadline = time.monotonic() + _START_SECONDS
    with httpx.Client(trust_env=False, timeout=5) as client:
        while process.poll() is None and time.monotonic() < deadline:
            with suppress(httpx.HTTPError):
                if client.get(f"{url}/cdn-cgi/local/explorer/api/d1/database").is_success:
                    return
            time.sleep(0.2)
    said = log.read_text(errors="replace").strip()[-600:]
    raise StoreError(f"`wrangler dev` did not start:\n{said}", "It needs Node 22.19 or later.")
