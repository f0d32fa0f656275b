"""The acceptance tests' rig, for tests that do not run in an event loop."""

import json
import os
import subprocess

import rig

BINARY = os.environ["SELVEDGE"]
PRICES = "[models.scripted]\ninput_price = 10\noutput_price = 10\n"
HOLD = "while [ -e hold ]; do sleep 0.02; done"
ESCALATED = {"sandbox_permissions": "require_escalated"}
eventually = rig.block_until


class Daemon(rig.Rig):
    def __init__(self, root, model):
        super().__init__(BINARY, root, model)
        self.work = self.workspace
        self.config.write_text(self.config.read_text() + PRICES)
        self.write("hold", "")
        self.env |= {"PATH": os.environ["PATH"], "SELVEDGE_LOG": "debug", "LANG": "C.UTF-8"}
        del self.env["CODEX_HOME"]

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
        self.launch("unix://", self.work)
        eventually(lambda: self.run(BINARY, "daemon", "status").returncode == 0, "no daemon")

    kill = rig.Rig.kill_server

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
