"""The binary under test, with a home and a workspace."""

import json
import os
import subprocess
import time

from rig import CONFIG

BINARY = os.environ["SELVEDGE"]
PRICES = "[models.scripted]\ninput_price = 10\noutput_price = 10\n"
HOLD = "while [ -e hold ]; do sleep 0.02; done"
ESCALATED = {"sandbox_permissions": "require_escalated"}


def eventually(probe, what, seconds=30):
    deadline = time.monotonic() + seconds
    while not (found := probe()):
        assert time.monotonic() < deadline, what() if callable(what) else what
        time.sleep(0.03)
    return found


class Daemon:
    def __init__(self, root, port):
        self.root, self.home, self.work = root, root / "home", root / "work"
        for folder in (self.home, self.work, root / "user"):
            folder.mkdir()
        self.config = self.home / "config.toml"
        self.config.write_text(CONFIG.format(port=port) + PRICES)
        self.write("hold", "")
        self.env = {
            "PATH": os.environ["PATH"],
            "HOME": str(root / "user"),
            "SELVEDGE_HOME": str(self.home),
            "SELVEDGE_LOG": "debug",
            "LANG": "C.UTF-8",
        }

    def spawn(self, *command, **options):
        return subprocess.Popen(command, env=self.env, cwd=self.work, text=True, **options)

    def run(self, *command):
        return subprocess.run(
            command, env=self.env, cwd=self.work, text=True, capture_output=True,
            stdin=subprocess.DEVNULL, timeout=120,
        )  # fmt: skip

    def cli(self, *arguments):
        done = self.run(BINARY, *arguments)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def records(self, *arguments):
        return [json.loads(line) for line in self.cli(*arguments, "--json").splitlines()]

    def start(self):
        self.process = self.spawn(BINARY, "app-server", "--listen", "unix://")
        eventually(lambda: self.run(BINARY, "daemon", "status").returncode == 0, "no daemon")

    def kill(self):
        self.process.kill()
        self.process.wait()

    def write(self, name, text):
        (self.work / name).write_text(text)

    def read(self, name):
        return (self.work / name).read_text() if (self.work / name).exists() else ""

    def await_file(self, name):
        return eventually(lambda: self.read(name), f"{name} was never written")

    def commit(self):
        self.run(
            "sh", "-c", "git init -q; git add .; git -c user.name=a -c user.email=a@b commit -qm a"
        )

    def release(self):
        (self.work / "hold").unlink()
