"""`selvedge acp`, driven by acpx."""

import json
import shutil
import subprocess

from daemon import BINARY, ESCALATED, HOLD, eventually
from model import call, say, script, shell

ACPX = ["acpx", "--agent", f"{BINARY} acp", "--format", "json", "--ttl", "1"]


def acpx(daemon, *arguments):
    done = daemon.run(*ACPX, *arguments)
    return [json.loads(line) for line in done.stdout.splitlines()]


def updates(frames, kind):
    every = (
        frame["params"]["update"] for frame in frames if frame.get("method") == "session/update"
    )
    return [update for update in every if update["sessionUpdate"] == kind]


def said(frames):
    return "".join(update["content"]["text"] for update in updates(frames, "agent_message_chunk"))


def test_messages_plans_diffs_and_permissions(daemon):
    daemon.write("file", "old\n")
    plan = call("update_plan", plan=[{"step": "edit", "status": "in_progress"}])
    edit = call("edit_file", path="file", old_string="old", new_string="new")
    prompt = script(plan, edit, shell("echo ran >> runs", **ESCALATED), say("ab", deltas=3))
    frames = acpx(daemon, "--approve-all", "exec", prompt)

    assert said(frames) == "ababab" and frames[-1]["result"] == {"stopReason": "end_turn"}
    assert updates(frames, "plan")[0]["entries"][0]["status"] == "in_progress"
    diff = {
        "type": "diff",
        "path": str(daemon.work / "file"),
        "oldText": "old\n",
        "newText": "new\n",
    }
    assert diff in updates(frames, "tool_call")[1]["content"]
    acpx(daemon, "--deny-all", "exec", script(shell("echo ran >> runs", **ESCALATED)))
    assert (daemon.read("runs"), daemon.records("receipts")[0]["outcome"]) == ("ran\n", "declined")


def test_the_editors_mcp_servers(daemon):
    server = {
        "name": "all",
        "command": shutil.which("mcp-server-everything"),
        "args": [],
        "env": [],
    }
    daemon.write("mcp.json", json.dumps({"mcpServers": [server]}))
    frames = acpx(
        daemon, "--mcp-config", "mcp.json", "exec", script(call("mcp__all__echo", message="hi"))
    )
    assert "Echo: hi" in json.dumps(updates(frames, "tool_call_update"))


def test_a_session_is_cancelled_and_loaded_again(daemon):
    acpx(daemon, "sessions", "new")
    acpx(daemon, "prompt", "--no-wait", script(shell(f"echo in > running; {HOLD}")))
    daemon.await_file("running")
    acpx(daemon, "cancel")
    eventually(
        lambda: [r["outcome"] for r in daemon.records("receipts")] == ["interrupted"], "no cancel"
    )
    eventually(
        lambda: "pid" not in json.dumps([k for k, v in acpx(daemon, "status")[0].items() if v]),
        "still owned",
    )

    frames = acpx(daemon, "prompt", script(say("again")))
    assert said(frames) == "again" and any(
        frame.get("method") == "session/load" for frame in frames
    )
    assert len(daemon.records("ls")) == 1


def test_closing_the_editor_does_not_end_the_work(daemon):
    editor = daemon.spawn(
        *ACPX,
        "exec",
        script(shell(f"echo in > running; {HOLD}"), say("finished")),
        stdout=subprocess.DEVNULL,
    )
    daemon.await_file("running")
    editor.kill()
    editor.wait()
    daemon.release()
    assert daemon.cli("attach") == "finished\n"
