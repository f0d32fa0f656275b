"""The real Claude Code and Codex as the drivers of a turn. Each scenario runs for both."""

import asyncio
import contextlib
import json
import time
from collections.abc import Awaitable, Callable

import psutil

from agent_hosts import AGENTS, INPUT_TOKENS, KEY, AgentHosts, task
from model import call, script
from rig import Rig, eventually
from scenarios import same, scenario

HOLD = "while [ -e hold ]; do sleep 0.02; done"


def for_each_agent(function: Callable[[Rig, AgentHosts, str], Awaitable[None]]) -> None:
    for agent in AGENTS:

        async def run(rig: Rig, agent: str = agent) -> None:
            await function(rig, await AgentHosts().serve(rig), agent)

        run.__name__ = f"{agent}_{function.__name__}"
        scenario("agents")(run)


def processes_of(rig: Rig, agent: str) -> list[psutil.Process]:
    found = []
    for process in rig.processes():
        with contextlib.suppress(psutil.NoSuchProcess):
            if process.name() == agent:
                found.append(process)
    return found


async def start_held(rig: Rig, agent: str) -> None:
    """Leaves it in the middle of the second of three commands."""
    (rig.workspace / "hold").touch()
    held = f"echo b >> effects; {HOLD}; echo out-$((6*7))"
    await rig.cli(
        "run", "-d", "--agent", agent, task("echo a >> effects", held, "echo c >> effects")
    )
    await eventually(lambda: "b" in rig.lines("effects"), "the second command runs")


async def ends_with_each_command_run_once(rig: Rig) -> None:
    (rig.workspace / "hold").unlink()
    same(await rig.cli("wait"), "finished\n", "the answer")
    same(rig.lines("effects"), ["a", "b", "c"], "effects")


@for_each_agent
async def acts_through_us_and_keeps_its_login(rig: Rig, hosts: AgentHosts, agent: str) -> None:
    (rig.workspace / "AGENTS.md").write_text("the house rule")
    (rig.outside / ".codex/AGENTS.md").touch()
    await rig.start()
    work = task("echo a >> effects", "env; cat /proc/*/environ ~/.claude/settings.json ~/.codex/*")
    await rig.cli("run", "--agent", agent, work)
    sent = json.dumps(hosts.requests[-1])
    assert KEY not in sent and "127.0.0.1" not in sent, "a command saw the agent's set-up"
    same(sent.count("the house rule"), 1, "copies of the instructions")
    others = {tool.get("name") for tool in hosts.requests[-1]["tools"]} - {None, "apply_patch"}
    same({name for name in others if "selvedge_" not in name}, set(), "tools of its own")
    assert "echo a" in await rig.cli("receipts"), "the command has no receipt"
    tokens = json.loads(await rig.cli("report", ".", "--json"))["tokens"]
    same(tokens["totalTokens"], 3 * (INPUT_TOKENS + 100), "tokens")
    await eventually(lambda: not processes_of(rig, agent), "its process has ended")

    await rig.cli("run", "--continue", task("echo b >> effects"))
    assert "restarted" not in json.dumps(hosts.requests[-1]), "its own session was not resumed"
    assert "echo a" in json.dumps(hosts.requests[-1]), "the follow-up lacks the first turn"
    await rig.cli("undo")
    same(rig.lines("effects"), ["a"], "effects after the undo")


@for_each_agent
async def outlasts_its_own_death(rig: Rig, hosts: AgentHosts, agent: str) -> None:
    await rig.start()
    await start_held(rig, agent)
    processes_of(rig, agent)[0].kill()
    await ends_with_each_command_run_once(rig)
    assert "out-42" in json.dumps(hosts.requests[-1]), "the result was lost"


@for_each_agent
async def outlasts_the_daemons_death(rig: Rig, hosts: AgentHosts, agent: str) -> None:
    await rig.start()
    await start_held(rig, agent)
    rig.kill_server()
    await eventually(lambda: not processes_of(rig, agent), "its process has ended")
    await rig.start()
    await ends_with_each_command_run_once(rig)
    assert "out-42" in json.dumps(hosts.requests[-1]), "the result was lost"


@for_each_agent
async def is_told_of_a_call_that_never_arrived(rig: Rig, hosts: AgentHosts, agent: str) -> None:
    def has_recorded_the_call() -> bool:
        return any("echo a" in file.read_text() for file in rig.outside.glob(".c*/**/*.jsonl"))

    await rig.start()
    hosts.is_open.clear()
    await rig.cli("run", "-d", "--agent", agent, task("echo a >> effects"))
    await eventually(lambda: hosts.requests, "it asks its model")
    await eventually(lambda: any(rig.home.glob("agents/*/session.json")), "its session is known")
    psutil.Process(rig.servers[-1].pid).suspend()
    hosts.is_open.set()
    await eventually(has_recorded_the_call, "it has made its call")
    rig.kill_server()
    await eventually(lambda: not processes_of(rig, agent), "its process has ended")
    await rig.start()
    await rig.cli("wait")
    assert "never ran" in json.dumps(hosts.requests[-1]), "it was not told of the lost call"
    same(rig.lines("effects"), ["a"], "effects")


@for_each_agent
async def goes_on_when_its_session_is_lost(rig: Rig, hosts: AgentHosts, agent: str) -> None:
    await rig.start()
    await start_held(rig, agent)
    rig.kill_everything()
    for session in rig.outside.glob(".c*/**/*.jsonl"):
        session.unlink()
    await rig.start()
    await ends_with_each_command_run_once(rig)
    assert "outcome is unknown" in json.dumps(hosts.requests[-1]), "it was not told of the cut"


@for_each_agent
async def is_steered_and_interrupted(rig: Rig, hosts: AgentHosts, agent: str) -> None:
    await rig.start()
    await start_held(rig, agent)
    await rig.cli("send", ".", "mind the gap")
    await ends_with_each_command_run_once(rig)
    assert "mind the gap" in json.dumps(hosts.requests[2]), "the next request lacks the message"

    hosts.is_open.clear()
    asked = len(hosts.requests)
    await rig.cli("send", ".", task("true"))
    await eventually(lambda: len(hosts.requests) > asked, "it asks its model")
    await rig.cli("interrupt")
    await eventually(lambda: not processes_of(rig, agent), "its process has ended")


@for_each_agent
async def keeps_no_process_while_it_waits(rig: Rig, hosts: AgentHosts, agent: str) -> None:
    await rig.start()
    await rig.cli(
        "run", "-d", "--agent", agent, "-a", "untrusted", task("touch a; echo a >> effects")
    )
    await eventually(lambda: hosts.requests, "it asks its model")
    await eventually(lambda: not processes_of(rig, agent), "its process has ended", 30)
    rig.kill_everything()
    await rig.start()
    await rig.cli("approve")
    await rig.cli("wait")
    same(rig.lines("effects"), ["a"], "effects")


@for_each_agent
async def stops_at_its_limit_in_dollars(rig: Rig, hosts: AgentHosts, agent: str) -> None:
    await rig.start()
    ran = await rig.try_cli("run", "--agent", agent, "--max-cost", "0.4", task(*["true"] * 9))
    same(ran.returncode, 4, "the exit status")
    same(len(hosts.requests), 3, "requests")


@for_each_agent
async def is_parked_by_its_plans_limit(rig: Rig, hosts: AgentHosts, agent: str) -> None:
    if agent == "claude":
        rig.env["CLAUDE_CODE_OAUTH_TOKEN"] = rig.env.pop("ANTHROPIC_API_KEY")
    hosts.limited_until = int(time.time()) + 7200
    client = await rig.start()
    thread = (await rig.cli("run", "-d", "--agent", agent, task("echo a >> effects"))).strip()
    deadline = time.monotonic() + 30
    while not (
        activity := (await client.call("thread/read", threadId=thread))["thread"]["activity"]
    )["untilMs"]:
        assert time.monotonic() < deadline, f"it never waited: {activity}"
        await asyncio.sleep(0.05)
    assert abs(activity["untilMs"] / 1000 - hosts.limited_until) < 5, f"it waits so: {activity}"
    hosts.limited_until = 0
    await rig.cli("retry")
    same(rig.lines("effects"), ["a"], "effects")


@for_each_agent
async def is_refused_before_any_work(rig: Rig, hosts: AgentHosts, agent: str) -> None:
    async def refusal() -> str:
        ran = await rig.try_cli("run", "-d", "--agent", agent, "go")
        same(ran.returncode, 1, "the exit status")
        return ran.stderr

    del rig.env["ANTHROPIC_API_KEY"]
    (rig.outside / ".codex/config.toml").unlink()
    await rig.start()
    assert "signed out; run" in await refusal(), "no remedy for a missing login"
    programs = rig.root / "programs"
    programs.mkdir()
    rig.env["PATH"] = f"{programs}:{rig.workspace}"
    (rig.workspace / agent).write_text("planted")
    assert "is not on PATH; install" in await refusal(), "no remedy for a missing program"
    (programs / agent).write_text("#!/bin/sh\necho unknown option >&2; exit 2")
    (programs / agent).chmod(0o755)
    assert "unknown option; if it is an old version" in await refusal(), "no last words"
    same(hosts.requests, [], "requests")


@for_each_agent
async def reviews_for_our_own_loop(rig: Rig, hosts: AgentHosts, agent: str) -> None:
    await rig.start()
    spawn = call("spawn_agent", agent=agent, message=task("echo a >> effects"))
    await rig.cli("run", "--wait", script(spawn, call("wait_agent", timeout_ms=60_000)))
    same(rig.lines("effects"), ["a"], "effects")
    same(json.dumps(rig.model.requests[-1]["input"]).count("finished"), 1, "copies of its result")
