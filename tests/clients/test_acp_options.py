"""Modes, models, commands and past threads over ACP, which acpx does not reach all of."""

import json
import subprocess

from daemon import BINARY
from model import script, shell


def test_modes_models_commands_and_the_list(daemon):
    agent, heard = daemon.spawn(BINARY, "acp", stdin=subprocess.PIPE, stdout=subprocess.PIPE), []

    def ask(method, **params):
        print(
            json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}),
            file=agent.stdin,
            flush=True,
        )
        while "id" not in (frame := json.loads(agent.stdout.readline())):
            heard.append(frame["params"]["update"])
        return frame.get("result", frame)

    def prompt(text):
        return ask("session/prompt", sessionId=session, prompt=[{"type": "text", "text": text}])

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
    agent.kill()
    agent.wait()
