import asyncio
import shutil
import subprocess
import tempfile
import threading
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from daemon import BINARY, Daemon
from model import Model


@pytest.fixture(scope="session")
def model():
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    model = Model(record=False)
    asyncio.run_coroutine_threadsafe(model.start(), loop).result()
    return model


@pytest.fixture
def daemon(model):
    # Not under /tmp, which the sandbox may write to.
    daemon = Daemon(Path(tempfile.mkdtemp(prefix="selvedge-", dir="/var/tmp")), model)
    daemon.start()
    yield daemon
    daemon.kill()
    daemon.cli("daemon", "stop")
    shutil.rmtree(daemon.root)
    assert not model.rejected


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def page(daemon, browser):
    server = daemon.spawn(BINARY, "web", "--port", "0", stdout=subprocess.PIPE)
    context, errors = browser.new_context(viewport={"width": 1280, "height": 1000}), []
    context.on("weberror", lambda error: errors.append(error.error))
    page = context.new_page()
    page.goto(server.stdout.readline().strip())
    yield page
    context.close()
    server.kill()
    server.wait()
    assert not errors
