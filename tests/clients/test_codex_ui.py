"""Codex's own terminal UI, in tmux."""

import os

import pytest

from daemon import BINARY, ESCALATED, HOLD, eventually
from model import say, script, shell
from terminal import Terminal


class CodexUi(Terminal):
    def start(self, *arguments):
        self.open(BINARY, "codex", *arguments)

        def is_ready():
            screen = self.screen()
            if "Trust this folder?" in screen:
                self.keys("Enter")
            return "scripted" in screen

        eventually(is_ready, self.screen)

    def close_popup(self):
        """Returns whether the composer has the keys."""
        if "Ask Codex" in "".join(self.screen().rstrip().splitlines()[-6:]):
            return True
        self.keys("Escape")
        return False


@pytest.fixture
def ui(daemon):
    daemon.write("tracked", "old\n")
    daemon.commit()
    home = daemon.root / "codex"
    home.mkdir()
    (home / "config.toml").write_text("check_for_update_on_startup = false\n")
    daemon.env["CODEX_HOME"] = str(home)
    daemon.env["PATH"] += ":" + os.path.dirname(os.environ["CODEX"])
    terminal = CodexUi(daemon)
    terminal.start()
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

    ui.close()
    ui.start("resume", daemon.records("ls")[0]["id"])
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


def test_reviews_commands_plans_and_files(daemon, ui):
    ui.keys("!")
    ui.enter("echo mine > own")
    daemon.await_file("own")
    ui.idle()
    ui.enter("/review the tests")
    ui.shows("no script")
    ui.idle()
    ui.keys("-l", "@trac")
    ui.shows("tracked")
    ui.keys("C-u")
    ui.enter("/plan")
    ui.shows("Plan mode")
    ui.enter(script(shell("echo x > planned"), say("ab", deltas=3)))
    ui.shows("ababab")
    assert daemon.read("planned") == ""


def test_it_outlasts_the_commands_that_are_refused(ui):
    for command in ("/plugins", "/mcp", "/status", "/ps", "/hooks", "/skills"):
        ui.enter(command)
        ui.hides(f"› {command}")
        eventually(ui.close_popup, ui.screen)
    ui.enter(script(say("ab", deltas=3)))
    ui.shows("ababab")


def test_another_folder_brings_its_own_sandbox(daemon, ui):
    other = daemon.root / "other"
    (other / ".selvedge").mkdir(parents=True)
    (other / ".selvedge/config.toml").write_text('sandbox_mode = "read-only"\n')
    daemon.run("sh", "-c", f"cd {other} && {BINARY} trust --yes")
    ui.close()
    ui.start("-C", str(other))
    ui.enter(script(shell("touch made"), say("ab", deltas=3)))
    ui.shows("ababab")
    assert daemon.records("receipts", daemon.records("ls")[0]["id"])[0]["permission"] == "read-only"
