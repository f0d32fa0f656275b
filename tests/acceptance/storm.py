"""Every feature at once, under kills and power cuts: storm.py BINARY [KILLS POWER_CUTS].

Each command, hook and check tells a server of ours, through the sandbox's proxy, that it has run.
At the end those counts are held against the receipts.
"""

import asyncio
import itertools
import json
import random
import re
import subprocess
import sys
import uuid
from collections import Counter, defaultdict

from aiohttp import web

from agent_hosts import AGENTS, AgentHosts, task
from model import Json, call, script, shell
from rig import Client, Rig, adopt_orphans, eventually, reap_orphans, rig_for

JOBS_AT_ONCE = 3
STEPS = ("first", "child-1", "child-2", "last")


class World:
    def __init__(self) -> None:
        self.effects: Counter[str] = Counter()
        self.hooked: Counter[str] = Counter()

    async def start(self) -> None:
        app = web.Application()
        app.router.add_post("/effect/{name}", self.note)
        runner = web.AppRunner(app)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        self.host = f"localhost:{runner.addresses[0][1]}"

    async def note(self, request: web.Request) -> web.Response:
        self.effects[request.match_info["name"]] += 1
        if event := await request.text():
            self.hooked["{session_id} {tool_use_id}".format_map(json.loads(event))] += 1
        return web.Response()

    def command(self, name: str, body: str = "''") -> str:
        return f"curl -fsS -d {body} http://{self.host}/effect/{name}"


async def start_job(rig: Rig, world: World, job: str, agent: str | None) -> None:
    commands = [
        f"{world.command(f'{job}-{step}')} && sleep 0.1 && touch {job}-{step}" for step in STEPS
    ]
    first, one, two, last = map(shell, commands)
    child = call("spawn_agent", message=script(one, two), worktree=True)
    work = [script(first, child, call("wait_agent", timeout_ms=600_000), last)]
    if agent:
        work = ["--agent", agent, task(*commands)]
    check = world.command(f"check-{job}")
    await rig.cli("run", "-d", "--worktree", "--name", job, "--until", check, *work)


async def jobs_under_way(client: Client) -> int:
    latest = (await client.call("thread/list", searchTerm="job0", limit=50))["data"]
    return sum(thread["activity"]["state"] != "done" for thread in latest if thread["name"])


async def all_pages(client: Client, method: str, **params: object) -> list[Json]:
    found, cursor = [], None
    while True:
        page = await client.call(method, limit=1000, cursor=cursor, **params)
        found += page["data"]
        if not (cursor := page["nextCursor"]):
            return found


async def outcomes_by_effect(client: Client) -> dict[str, Counter[str]]:
    threads = await all_pages(client, "thread/list")
    threads += await all_pages(client, "thread/list", sourceKinds=["subAgent"])
    outcomes = defaultdict(Counter)
    for thread in {thread["id"] for thread in threads}:
        for receipt in await all_pages(client, "thread/receipts/list", threadId=thread):
            is_command = receipt["tool"] in ("exec_command", "check", "hook")
            if is_command and (name := re.search(r"/effect/([\w-]+)", receipt["summary"])):
                outcomes[name[1]][receipt["outcome"]] += 1
    return outcomes


def hold_against_receipts(world: World, outcomes: dict[str, Counter[str]], jobs: list[str]) -> None:
    for name in world.effects.keys() | outcomes.keys():
        seen, had = world.effects[name], outcomes[name]
        assert had.keys() <= {"succeeded", "unknown"}, f"{name} has the receipts {had}"
        assert had["succeeded"] <= seen <= had.total(), f"{name} ran {seen} times, with {had}"
    for job in jobs:
        for step in STEPS:
            had = outcomes[f"{job}-{step}"]
            assert had.total() == 1, f"{job}-{step} was lost or doubled: {had}"
        assert outcomes[f"check-{job}"]["succeeded"] >= 1, f"{job} was not checked"
    assert world.hooked.total() > 0 and world.effects["tick"] > 0, "a feature never ran"
    doubled = [made for made, times in world.hooked.items() if times > 1]
    assert not doubled, f"hooks ran twice for {doubled}"


async def unmerged_jobs(rig: Rig, client: Client) -> list[Json]:
    """A merge whose check was cut by a power cut has failed, and leaves its job in conflict."""
    jobs = (await client.call("job/list", cwd=str(rig.workspace)))["data"]
    return [job for job in jobs if job["job"]["standing"] in ("ready", "inConflict")]


async def queue_merges(rig: Rig, client: Client) -> None:
    for job in await unmerged_jobs(rig, client):
        options = {"target": "commit", "message": job["name"], "idempotencyKey": uuid.uuid4().hex}
        await client.call("merge/start", threadIds=[job["id"]], **options)


async def discard_children(client: Client) -> None:
    """Each keeps a checkout of a repository that grows, so together they would fill the disk."""
    for child in await all_pages(client, "thread/list", sourceKinds=["subAgent"]):
        if child["job"]["standing"] == "ready":
            await client.call("thread/discard", threadId=child["id"])


async def land(rig: Rig, client: Client, jobs: list[str]) -> None:
    """Each job has become one commit. The work of its sub-agent is thrown away."""
    for job in await unmerged_jobs(rig, client):
        await rig.cli("merge", job["id"], "--commit", "-m", job["name"])
    for child in await all_pages(client, "thread/list", sourceKinds=["subAgent"]):
        await rig.cli("discard", child["id"])
    threads = await all_pages(client, "thread/list")
    standings = {job["name"]: job["job"]["standing"] for job in threads if job["name"] in jobs}
    assert set(standings.values()) <= {"merged", "unchanged"}, standings
    log = subprocess.check_output(["git", "log", "--format=%s"], cwd=rig.workspace, text=True)
    merged = [name for name, standing in standings.items() if standing == "merged"]
    assert sorted(log.split()) == sorted(["files", *merged]), f"{log} for {merged}"


async def check_leftovers(rig: Rig) -> None:
    def files() -> list[str]:
        return [
            str(path) for folder in ("spools", "worktrees") for path in rig.home.glob(f"{folder}/*")
        ]

    try:
        await eventually(lambda: not files(), "the spools and worktrees are gone", 60)
        await rig.cli("daemon", "stop")
        await eventually(lambda: not rig.processes(), "all processes are gone")
    except AssertionError:
        print(files(), [process.cmdline() for process in rig.processes()])
        raise
    await rig.cli("store", "verify")
    sound = 'git fsck --no-dangling && test -z "$(git status -s; git worktree list | sed 1d)"'
    subprocess.run(sound, shell=True, cwd=rig.workspace, check=True)


async def storm(rig: Rig, kills: int, power_cuts: int) -> None:
    world, chance, jobs = World(), random.Random(20), []
    await world.start()
    await AgentHosts(record=False).serve(rig)
    drivers = itertools.cycle([None, *AGENTS])
    with rig.config.open("a") as config:
        config.write(f'[network]\nallow = ["{world.host}"]\n[[hooks.PostToolUse]]\n')
        config.write(f'hooks = [{{ command = "{world.command("hook", "@-")}" }}]\n')
    (rig.workspace / "notes").write_text("first")
    rig.commit_workspace()
    for name, value in (("user.name", "storm"), ("user.email", "storm@example.com")):
        subprocess.run(["git", "config", name, value], cwd=rig.workspace, check=True)
    rig.put_home_on_its_own_disk(mib=1024)
    client = await rig.start()
    tick = script(shell(world.command("tick")))
    await rig.cli("schedule", "add", "--name", "ticking", "--every", "2s", tick)

    faults = [rig.kill_server] * kills + [rig.cut_power] * power_cuts
    chance.shuffle(faults)
    for number, fault in enumerate(faults):
        if await jobs_under_way(client) < JOBS_AT_ONCE:
            jobs.append(f"job{number:05}")
            await start_job(rig, world, jobs[-1], next(drivers))
        await queue_merges(rig, client)
        await discard_children(client)
        # An agent takes longer to start than most of these pauses last.
        await asyncio.sleep(chance.uniform(0, 3 if chance.random() < 0.15 else 0.2))
        fault()
        reap_orphans()
        client = await rig.start()

    await rig.cli("schedule", "pause", "ticking")
    await rig.cli("wait", "--timeout", "5m", *jobs)
    await asyncio.sleep(2)
    await land(rig, client, jobs)
    outcomes = await outcomes_by_effect(client)
    hold_against_receipts(world, outcomes, jobs)
    await check_leftovers(rig)
    receipts = dict(sum(outcomes.values(), Counter()))
    print(f"{kills} kills, {power_cuts} power cuts, {len(jobs)} jobs: {receipts}")
    print(f"{world.effects['tick']} scheduled runs, {world.hooked.total()} hooks")


async def main(binary: str, kills: str = "1000", power_cuts: str = "100") -> None:
    adopt_orphans()
    async with rig_for(binary, record=False) as rig:
        await storm(rig, int(kills), int(power_cuts))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
