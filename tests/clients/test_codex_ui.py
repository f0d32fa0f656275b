"""Codex's own terminal UI, in tmux."""

import os

import pytest

from daemon import ESCALATED, HOLD, eventually
from model import say, script, shell


class Terminal:
    def __init__(self, daemon):
        self.daemon = daemon
        home = daemon.root / "codex"
        home.mkdir()
        (home / "config.toml").write_text(
            "check_for_update_on_startup = false\nsandbox_mode = 'workspace-write'\n"
        )
        daemon.env["CODEX_HOME"] = str(home)

    def tmux(self, *arguments):
        return self.daemon.run("tmux", "-S", str(self.daemon.root / "tmux"), *arguments).stdout

    def open(self, *arguments):
        remote = ["--remote", f"unix://{self.daemon.home}/app.sock"]
        self.tmux(
            "new-session", "-d", "-x", "160", "-y", "150", os.environ["CODEX"], *arguments, *remote
        )
        self.shows("scripted")

    def screen(self):
        return self.tmux("capture-pane", "-p", "-J", "-S", "-500")

    def shows(self, text):
        eventually(
            lambda: text in self.screen(), lambda: f"no {text!r} in\n{self.screen().rstrip()}"
        )

    def enter(self, text):
        self.tmux("set-buffer", text, ";", "paste-buffer", "-p")
        self.shows(text[:24])
        self.tmux("send-keys", "Enter")

    def idle(self):
        def all_idle():
            return self.daemon.records("daemon", "status")[0]["unfinishedThreads"] == 0

        eventually(lambda: all_idle() and "esc to interrupt" not in self.screen(), self.screen)


@pytest.fixture
def ui(daemon):
    daemon.write("tracked", "old\n")
    daemon.run(
        "sh", "-c", "git init -q; git add .; git -c user.name=a -c user.email=a@b commit -qm a"
    )
    terminal = Terminal(daemon)
    terminal.open()
    yield terminal
    terminal.tmux("kill-server")


def test_a_turn_an_approval_and_the_slash_commands(daemon, ui):
    assert not any(word in ui.screen().lower() for word in ("⚠", "warning", "error", "failed")), (
        ui.screen()
    )
    ui.enter(script(shell("echo new > tracked", **ESCALATED), say("ab", deltas=3)))
    ui.shows("Would you like to run")
    ui.tmux("send-keys", "y")
    ui.shows("ababab")
    assert daemon.read("tracked") == "new\n"
    ui.idle()

    ui.enter("/diff")
    ui.shows("+new")
    ui.tmux("send-keys", "q")
    eventually(lambda: "+new" not in ui.screen(), ui.screen)
    ui.enter("/compact")
    ui.shows("compacted")
    ui.idle()
    ui.enter("/fork")
    eventually(lambda: any(thread["forkedFromId"] for thread in daemon.records("ls")), ui.screen)
    assert "⚠" not in ui.screen() and "■" not in ui.screen(), ui.screen()


def test_steering_interrupting_and_resuming(daemon, ui):
    ui.enter(script(shell(f"echo in > first; {HOLD}")))
    daemon.await_file("first")
    ui.enter(script(shell("echo in > second; sleep 100")))
    eventually(lambda: "turn/steer" in daemon.cli("daemon", "logs", "-n", "999"), ui.screen)
    daemon.release()
    daemon.await_file("second")
    ui.shows("sleep 100")
    ui.tmux("send-keys", "Escape")
    ui.shows("interrupted")
    assert [r["outcome"] for r in daemon.records("receipts")] == ["succeeded", "interrupted"]

    ui.tmux("set", "-g", "exit-empty", "off", ";", "kill-session")
    ui.open("resume", daemon.records("ls")[0]["id"])
    ui.shows("echo in > first")
    ui.enter(script(say("cd", deltas=3)))
    ui.shows("cdcdcd")


def test_it_carries_on_through_a_kill_in_the_middle_of_a_command(daemon, ui):
    ui.enter(script(shell(f"echo ran >> runs; {HOLD}"), say("ab", deltas=3)))
    daemon.await_file("runs")
    daemon.kill()
    daemon.start()
    daemon.release()
    ui.shows("ababab")
    ui.idle()
    ui.enter(script(say("cd", deltas=3)))
    ui.shows("cdcdcd")
    assert daemon.read("runs") == "ran\n"
