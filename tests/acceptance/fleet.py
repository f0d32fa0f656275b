"""What a fleet gains and costs, on three nodes: fleet.py BINARY NATS_SERVER.

Nodes, workers, the parent and the scripted model share this machine.
"""

import asyncio
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import psutil

from bench import complete
from model import Json, script, shell
from rig import Client, Rig, adopt_orphans, rig_for

TASKS = 16
WAIT_S = 4
IDLE_S = 10
STEPS = 100


class Fleet:
    def __init__(self, rig: Rig, nats_server: str) -> None:
        self.rig, self.workers = rig, 0
        folder = rig.root / "fleet"
        self.cli("fleet", "init", str(folder), "--nodes", "127.0.0.1,127.0.0.2,127.0.0.3")
        self.nodes = [
            psutil.Popen([nats_server, "-c", config], stderr=subprocess.DEVNULL)
            for config in folder.glob("node-*.conf")
        ]
        self.join_file = str(folder / "join.toml")
        self.cli("fleet", "join", self.join_file)

    def cli(self, *words: str, home: Path | None = None) -> str:
        env = self.rig.env | {"SELVEDGE_HOME": str(home or self.rig.home)}
        command = [self.rig.binary, *words]
        return subprocess.run(command, env=env, check=True, capture_output=True, text=True).stdout

    def status(self) -> Json:
        return json.loads(self.cli("fleet", "status", "--json"))

    def grow_to(self, workers: int) -> None:
        while self.workers < workers:
            self.workers += 1
            home = self.rig.root / f"worker-{self.workers}"
            self.cli("fleet", "join", self.join_file, home=home)
            (home / "config.toml").write_text(self.rig.config.read_text())
            command = [self.rig.binary, "worker", "--label", "any", "--slots", "1"]
            env = self.rig.env | {"SELVEDGE_HOME": str(home)}
            subprocess.Popen(command, env=env, stderr=subprocess.DEVNULL)
        while len(self.status()["workers"]) < workers:
            time.sleep(0.1)

    def cpu_ms(self) -> float:
        return sum(sum(node.cpu_times()[:2]) for node in self.nodes) * 1000

    async def idle_ms_each_second(self) -> float:
        before = self.cpu_ms()
        await asyncio.sleep(IDLE_S)
        return (self.cpu_ms() - before) / IDLE_S

    async def run(self, client: Client, tasks: int, *steps: Json) -> tuple[float, float]:
        """The seconds that they take, and the nodes' CPU for each."""

        async def one() -> None:
            await complete(client, await self.rig.thread(client, on="any"), script(*steps))

        began, before = time.perf_counter(), self.cpu_ms()
        await asyncio.gather(*(one() for _ in range(tasks)))
        return time.perf_counter() - began, (self.cpu_ms() - before) / tasks


def show(figure: str, amount: float) -> None:
    print(f"{figure:58}{amount:10.2f}", flush=True)


async def measure(rig: Rig, nats_server: str) -> None:
    (rig.workspace / "notes").write_text("first")
    rig.commit_workspace()
    fleet, client = Fleet(rig, nats_server), await rig.start()
    show("nodes' CPU with no worker, ms each second", await fleet.idle_ms_each_second())
    seconds = {}
    for workers in (1, 4):
        fleet.grow_to(workers)
        seconds[workers], _ = await fleet.run(client, TASKS, shell(f"sleep {WAIT_S}"))
        show(f"{TASKS} tasks that wait {WAIT_S} s, on {workers} workers, s", seconds[workers])
    show("four workers to one", seconds[1] / seconds[4])
    show("nodes' CPU for a task with no step, ms", (await fleet.run(client, 4 * TASKS))[1])
    _, cpu = await fleet.run(client, 4, *[shell("sleep 0.06")] * STEPS)
    show("nodes' CPU for a step, ms", cpu / STEPS)
    fleet.grow_to(20)
    await asyncio.sleep(IDLE_S)
    show("nodes' CPU with 20 idle workers, ms each second", await fleet.idle_ms_each_second())

    for number in range(200):
        (rig.workspace / f"{number}.bin").write_bytes(os.urandom(1_000_000))
    for which in ("first", "second"):
        before = fleet.status()["chunkBytes"]
        took, _ = await fleet.run(client, 1)
        show(f"the {which} task on 200 MB, s", took)
        show("  MB sent", (fleet.status()["chunkBytes"] - before) / 1e6)
        with (rig.workspace / "100.bin").open("ab") as changed:
            changed.write(b"a change")


async def main(binary: str, nats_server: str) -> None:
    adopt_orphans()
    async with rig_for(binary, record=False) as rig:
        await measure(rig, nats_server)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
