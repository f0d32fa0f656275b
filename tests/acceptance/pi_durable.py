"""Beside pi-durable: pi_durable.py BINARY FOLDER_OF_THE_PEER.

The peer runs as it ships, with no sandbox and no sync for each commit.
The two take turns, and each figure is the median of three rounds.
"""

import asyncio
import functools
import itertools
import json
import statistics
import sys
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from subprocess import PIPE
from typing import Any

from bench import Figures, complete, cpu_ms, final_cpu_ms, median_ms, memory_mib, show_side_by_side
from model import Json, call, say, script, shell
from rig import Rig, adopt_orphans, rig_for

THREADS, TURNS = 32, 4


@dataclass
class Runtime:
    new_thread: Callable[[], Awaitable[Any]]
    turn: Callable[[Any, str], Awaitable[None]]
    command: Callable[[str], Json]


async def selvedge(rig: Rig) -> Runtime:
    client = await rig.start()
    return Runtime(lambda: rig.thread(client), functools.partial(complete, client), shell)


async def peer(folder: Path, rig: Rig) -> Runtime:
    url = f"http://127.0.0.1:{rig.model.port}/v1"
    program = [folder / "node/bin/node", "--no-warnings", folder / "pi_durable.mjs"]
    arguments = [url, rig.home / "peer.sqlite", rig.workspace]
    host = await asyncio.create_subprocess_exec(
        *program, *arguments, env=rig.env, stdin=PIPE, stdout=PIPE
    )
    tags, answers, reading = itertools.count(), {}, asyncio.Lock()

    async def ask(*words: Any) -> Any:
        tag = next(tags)
        host.stdin.write(f"{json.dumps([tag, *words])}\n".encode())
        while tag not in answers:
            async with reading:
                if tag not in answers:
                    answers.update([json.loads(await host.stdout.readline())])
        return answers.pop(tag)

    async def turn(thread: int, text: str) -> None:
        assert await ask(thread, text) == "done"

    return Runtime(ask, turn, lambda line: call("bash", command=line))


async def measure(runtime: Runtime, rig: Rig) -> Figures:
    async def latency(times: int, *steps: Json) -> float:
        thread = await runtime.new_thread()
        return await median_ms(times, lambda: runtime.turn(thread, script(*steps)))

    async def keep_busy() -> None:
        thread = await runtime.new_thread()
        for _ in range(TURNS):
            await runtime.turn(thread, script(append))

    append = runtime.command("echo x >> effects")
    await latency(1, *[runtime.command("true")] * 20)
    figures = {
        "idle MiB": memory_mib(rig),
        "text turn ms": await latency(30),
        "tool step ms": await latency(5, *[append] * 10) / 10,
        "10k deltas ms": await latency(3, say("word ", deltas=10_000)),
    }
    began, cpu_before, turns = time.perf_counter(), cpu_ms(rig), THREADS * TURNS
    await asyncio.gather(*(keep_busy() for _ in range(THREADS)))
    figures["32 threads: wall ms/tool turn"] = (time.perf_counter() - began) * 1000 / turns
    figures["32 threads: cpu ms/tool turn"] = (final_cpu_ms(rig) - cpu_before) / turns
    assert len(rig.lines("effects")) == 50 + turns, "commands were skipped"
    return figures


async def main(binary: str, folder: str) -> None:
    adopt_orphans()
    rounds: tuple[list[Figures], ...] = ([], [])
    starts = (selvedge, functools.partial(peer, Path(folder)))
    for start, kept in list(zip(starts, rounds, strict=True)) * 3:
        async with rig_for(binary, record=False) as rig:
            kept.append(await measure(await start(rig), rig))
    ours, theirs = (
        {figure: statistics.median(each[figure] for each in side) for figure in side[0]}
        for side in rounds
    )
    show_side_by_side(ours, theirs)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
