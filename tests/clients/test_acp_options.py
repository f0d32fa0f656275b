"""Modes, models, commands and past threads over ACP, which acpx does not reach all of."""

import json
import subprocess

import pytest

from daemon import BINARY
from model import call, script, shell


class Editor:
    def __init__(self, daemon):
        self.agent = daemon.spawn(BINARY, "acp", stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.heard = []

    def hear(self):
        frame = json.loads(self.agent.stdout.readline())
        if "id" not in frame:
            self.heard.append(frame["params"]["update"])
        return frame

    def ask(self, method, **params):
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        print(json.dumps(request), file=self.agent.stdin, flush=True)
        while "id" not in (frame := self.hear()):
            pass
        return frame.get("result", frame)

    def prompt(self, session, text):
        return self.ask(
            "session/prompt", sessionId=session, prompt=[{"type": "text", "text": text}]
        )


@pytest.fixture
def editor(daemon):
    editor = Editor(daemon)
    yield editor
    editor.agent.kill()
    editor.agent.wait()


def test_an_answer_to_a_question_that_was_settled_does_not_go_to_the_next(daemon, editor):
    def question(words):
        return call("request_user_input", questions=[{"id": "it", "question": words}])

    editor.ask("initialize", protocolVersion=1)
    session = editor.ask("session/new", cwd=str(daemon.work), mcpServers=[])["sessionId"]
    editor.prompt(session, script(question("Keep it?"), question("Delete all?")))
    daemon.cli("approve", "--answer", "yes")
    while '"text": "\\n\\nDelete all?' not in json.dumps(editor.heard):
        editor.hear()
    editor.prompt(session, "yes")
    assert "did not count" in json.dumps(editor.heard)
    assert len(daemon.records("approvals")) == 1
    editor.prompt(session, "no")
    assert daemon.records("approvals") == []


def test_modes_models_commands_and_the_list(daemon, editor):
    ask, heard = editor.ask, editor.heard

    def prompt(text):
        return editor.prompt(session, text)

    assert (
        "list" in ask("initialize", protocolVersion=1)["agentCapabilities"]["sessionCapabilities"]
    )
    made = ask("session/new", cwd=str(daemon.work), mcpServers=[])
    session = made["sessionId"]
    assert made["modes"]["currentModeId"] == "workspace-write"
    ask("session/set_mode", sessionId=session, modeId="plan")
    prompt(script(shell("echo x > planned")))
    assert "error" in ask("session/set_mode", sessionId=session, modeId="nothing")
    options = ask(
        "session/set_config_option", sessionId=session, configId="model", value="scripted/other"
    )
    assert [it["currentValue"] for it in options["configOptions"]] == ["plan", "scripted/other"]
    assert prompt("/plan") == prompt("/review") == {"stopReason": "end_turn"}
    assert {"sessionUpdate": "current_mode_update", "currentModeId": "workspace-write"} in heard
    assert "undo" in [it["name"] for it in heard[0]["availableCommands"]]
    assert [it["sessionId"] for it in ask("session/list", cwd=str(daemon.work))["sessions"]] == [
        session
    ]
    assert daemon.read("planned") == ""
