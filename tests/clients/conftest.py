import asyncio
import shutil
import tempfile
import threading
from pathlib import Path

import pytest

from daemon import Daemon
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
    daemon = Daemon(Path(tempfile.mkdtemp(prefix="selvedge-", dir="/var/tmp")), model.port)
    daemon.start()
    yield daemon
    daemon.kill()
    daemon.cli("daemon", "stop")
    shutil.rmtree(daemon.root)
    assert not model.rejected
