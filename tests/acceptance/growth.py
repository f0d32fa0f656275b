"""What long threads, slow syncs and large repositories cost: growth.py BINARY [WORKLOAD ...]."""

import asyncio
import contextlib
import itertools
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import psutil
from aiohttp import web

from bench import complete, median_ms, repository
from model import Json, script, shell
from rig import Rig, adopt_orphans, rig_for

CALLS, STEPS = 1000, 200


def events(api: str, call: Json | None) -> list[Json]:
    """A response with this call, or else with a word."""
    if api == "responses":
        said = {"type": "message", "content": [{"type": "output_text", "text": "done"}]}
        item = call | {"type": "function_call", "call_id": call["id"]} if call else said
        return [
            {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": {"output": [item]}},
        ]
    if api == "chat":
        delta = {"tool_calls": [{"id": call["id"], "function": call}]} if call else {"content": "x"}
        return [{"choices": [{"delta": delta, "finish_reason": "stop"}]}]
    block = {"type": "text", "text": "done"}
    if call:
        block = {"type": "tool_use", "id": call["id"], "name": call["name"]}
        block["input"] = json.loads(call["arguments"])
    return [
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}},
        {"type": "message_stop"},
    ]


class Commander:
    """A model for any API. It runs `commands`, and does not parse the prompt."""

    def __init__(self, api: str) -> None:
        self.api, self.ids, self.prompt_bytes = api, itertools.count(), 0
        self.commands: list[str] = []

    async def start(self) -> int:
        app = web.Application(client_max_size=1 << 28)
        app.router.add_post("/{path:.*}", self.respond)
        runner = web.AppRunner(app)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        return runner.addresses[0][1]

    async def respond(self, request: web.Request) -> web.Response:
        self.prompt_bytes, call = len(await request.read()), None
        if self.commands:
            arguments = json.dumps({"cmd": self.commands.pop()})
            call = {"id": f"c{next(self.ids)}", "name": "exec_command", "arguments": arguments}
        lines = "".join(f"data: {json.dumps(event)}\n\n" for event in events(self.api, call))
        end = "data: [DONE]\n\n" if self.api == "chat" else ""
        return web.Response(text=lines + end, content_type="text/event-stream")


async def long_thread(rig: Rig, api: str) -> None:
    model = Commander(api)
    config = rig.config.read_text().replace(str(rig.model.port), str(await model.start()))
    rig.config.write_text("model_context_window = 1000000\n" + config.replace("responses", api))
    client = await rig.start()
    daemon, full = psutil.Process(rig.servers[-1].pid), await rig.thread(client)

    async def cpu_ms(thread: str, command: str) -> float:
        model.commands, before = [command] * STEPS, sum(daemon.cpu_times()[:2])
        await complete(client, thread, "go")
        assert not model.commands, "commands were skipped"
        return (sum(daemon.cpu_times()[:2]) - before) * 1000 / STEPS

    for _ in range(CALLS // STEPS):
        await cpu_ms(full, "seq 10000 10300")
    empty, long = await cpu_ms(await rig.thread(client), "true"), await cpu_ms(full, "true")
    heap = (daemon.memory_info().rss - daemon.memory_info().shared) / 2**20
    print(f"{api:10} CPU for a step: {empty:.2f} ms in a new thread, {long:.2f} ms", end=" ")
    print(f"at {model.prompt_bytes / 1e6:.1f} MB: {long / empty:.2f} times; heap {heap:.0f} MiB")


@contextlib.contextmanager
def slow_syncs(rig: Rig, tally: Path, delay_ms: int) -> Iterator[None]:
    """Runners get no environment, so /etc names the library, in this mount namespace alone."""
    library, overlay = rig.root / "slow_sync.so", rig.root / "etc"
    source, settings = Path(__file__).with_name("slow_sync.rs"), {"DELAY_MS": str(delay_ms)}
    build = ["rustc", "-O", "--edition=2024", "--crate-type=cdylib", source, "-o", library]
    subprocess.run(build, env=os.environ | settings | {"TALLY": str(tally)}, check=True)
    tally.touch()
    overlay.mkdir()
    (overlay / "ld.so.preload").write_text(f"{library}\n")
    mount = ["mount", "-t", "overlay", "-o", f"lowerdir={overlay}:/etc", "overlay", "/etc"]
    subprocess.run(mount, check=True)
    try:
        yield
    finally:
        subprocess.run(["umount", "--lazy", "/etc"], check=True)


async def syncs(rig: Rig, delay_ms: int) -> None:
    tally = rig.root / "syncs"
    with slow_syncs(rig, tally, delay_ms):
        await count_and_time(rig, tally, delay_ms)


async def count_and_time(rig: Rig, tally: Path, delay_ms: int) -> None:
    client = await rig.start()
    thread = await rig.thread(client)
    await complete(client, thread, script(shell("true")))

    async def cost(*steps: Json) -> tuple[float, float]:
        before = tally.stat().st_size
        took = await median_ms(10, lambda: complete(client, thread, script(*steps)))
        return (tally.stat().st_size - before) / 10, took

    turn, one, eleven = await cost(), await cost(shell("true")), await cost(*[shell("true")] * 11)
    step = [(more - less) / 10 for more, less in zip(eleven, one, strict=True)]
    for name, (count, took) in (("a text turn", turn), ("a tool step", step)):
        print(f"syncs delayed by {delay_ms} ms: {name} has {count:.1f}, and takes {took:.1f} ms")


async def large_repository(rig: Rig, folders: int) -> None:
    (took,) = (await repository(rig, folders)).values()
    print(f"a turn of 5 edits among {folders * 50} files: {took:.0f} ms")


WORKLOADS = {
    "long": (long_thread, ("responses", "chat", "anthropic")),
    "syncs": (syncs, (0, 5)),
    "repository": (large_repository, (80, 800)),
}


async def main(binary: str, *wanted: str) -> None:
    adopt_orphans()
    for workload, variants in (WORKLOADS[name] for name in wanted or WORKLOADS):
        for variant in variants:
            async with rig_for(binary, record=False) as rig:
                await workload(rig, variant)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
