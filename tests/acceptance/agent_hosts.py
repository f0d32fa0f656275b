"""A stand-in for the hosts that Claude Code and Codex call, and the set-up that points both at it.

A task is a list of commands. The stand-in gives the first one whose real outcome the agent has not
been told. So it repeats a command, as a real model would, if Selvedge fails to pass a result on.
"""

import asyncio
import json
import os
import re
import time
import uuid
from collections.abc import Iterator

from aiohttp import web

from model import Json, say, sse, text_events, text_of, tool_events
from rig import Rig

AGENTS = ("claude", "codex")
KEY = "made-up-key-for-the-stand-in"
INPUT_TOKENS = 50_000
# What the programs say by themselves of a call that was cut.
PLACEHOLDERS = (
    "aborted",
    "dynamic tool call was cancelled",
    "[Tool call interrupted",
    "[Request interrupted",
)


def task(*commands: str) -> str:
    return f"TASK {uuid.uuid4().hex[:8]} {json.dumps(commands).encode().hex()} END"


def results_in(history: list[Json]) -> Iterator[tuple[str, str]]:
    for item in history:
        if item.get("type") == "function_call_output":
            yield item["call_id"], text_of(item)
        blocks = item.get("content")
        for block in blocks if isinstance(blocks, list) else []:
            if block.get("type") == "tool_result":
                yield block["tool_use_id"], text_of(block)


def next_call(history: list[Json]) -> tuple[str, str] | None:
    """An id and a command."""
    whole = json.dumps(history)
    tasks = re.findall(r"TASK (\w+) ([0-9a-f]+) END", whole)
    if not tasks:
        return None
    name, commands = tasks[-1]
    told = re.findall(r"The result of (\w+)", whole)
    told += [call for call, text in results_in(history) if not text.startswith(PLACEHOLDERS)]
    for number, command in enumerate(json.loads(bytes.fromhex(commands))):
        if not any(f"{name}x{number}x" in call for call in told):
            return f"{name}x{number}x{uuid.uuid4().hex[:6]}", command
    return None


def shell_among(tools: list[Json], command: str) -> tuple[str, Json] | None:
    for name in (tool.get("name", "") for tool in tools):
        if name.endswith("exec_command"):
            return name, {"cmd": command, "login": False, "yield_time_ms": 600_000}
        if name == "Bash":
            return name, {"command": command}
    return None


class AgentHosts:
    def __init__(self, record: bool = True) -> None:
        self.record = record
        self.requests: list[Json] = []
        self.times: list[float] = []
        # While this is in the future, the plan's limit is used up.
        self.limited_until = 0
        self.is_open = asyncio.Event()
        self.is_open.set()

    async def serve(self, rig: Rig) -> "AgentHosts":
        app = web.Application(client_max_size=1 << 28)
        app.router.add_post("/v1/messages", self.anthropic)
        app.router.add_post("/v1/responses", self.openai)
        runner = web.AppRunner(app, handler_cancellation=True)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        url = f"http://127.0.0.1:{runner.addresses[0][1]}"

        # Claude Code is pointed here by its own settings file, as a user of a gateway would do it.
        variables = {"ANTHROPIC_BASE_URL": url, "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
        settings = {"env": variables, "model": "claude-sonnet-4-6"}
        provider = f'name = "x", base_url = "{url}/v1", env_key = "GATEWAY_KEY"'
        files = {
            ".claude/settings.json": json.dumps(settings),
            ".codex/config.toml": f'model = "gpt-5.5"\nmodel_provider = "x"\n'
            f"model_providers.x = {{ {provider} }}\n",
        }
        for name, text in files.items():
            (rig.outside / name).parent.mkdir(exist_ok=True)
            (rig.outside / name).write_text(text)
        del rig.env["CODEX_HOME"]
        rig.env |= {"ANTHROPIC_API_KEY": KEY, "GATEWAY_KEY": KEY}
        rig.env["PATH"] = f"{os.environ['AGENT_PROGRAMS']}:{rig.env['PATH']}"
        return self

    async def take(self, request: web.Request, field: str) -> tuple[str, str, Json] | None:
        """The id, the tool and the arguments of the call to answer with."""
        body = await request.json()
        self.times.append(time.monotonic())
        if self.record:
            self.requests.append(body)
        await self.is_open.wait()
        call = next_call(body[field])
        tool = call and shell_among(body.get("tools", []), call[1])
        return (call[0], *tool) if call and tool else None

    async def anthropic(self, request: web.Request) -> web.Response:
        call = await self.take(request, "messages")
        if time.time() < self.limited_until:
            limit = {"status": "rejected", "reset": str(self.limited_until)}
            limit["representative-claim"] = "five_hour"
            headers = {f"anthropic-ratelimit-unified-{name}": limit[name] for name in limit}
            error = {"type": "error", "error": {"type": "rate_limit_error", "message": "used up"}}
            return web.json_response(error, status=429, headers=headers)
        block = {"type": "text", "text": ""}
        delta = {"type": "text_delta", "text": "finished"}
        if call:
            block = {"type": "tool_use", "id": f"toolu_{call[0]}", "name": call[1], "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(call[2])}
        message = {"id": uuid.uuid4().hex, "role": "assistant", "model": "claude-sonnet-4-6"}
        message |= {"content": [], "usage": {"input_tokens": INPUT_TOKENS, "output_tokens": 1}}
        ending = {"stop_reason": "tool_use" if call else "end_turn"}
        events = [
            {"type": "message_start", "message": message},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": ending, "usage": {"output_tokens": 100}},
            {"type": "message_stop"},
        ]
        return web.Response(body=sse(events), content_type="text/event-stream")

    async def openai(self, request: web.Request) -> web.Response:
        call = await self.take(request, "input")
        if time.time() < self.limited_until:
            headers = {"x-codex-primary-used-percent": "100"}
            headers["x-codex-primary-reset-at"] = str(self.limited_until)
            error = {"type": "usage_limit_reached", "resets_at": self.limited_until}
            return web.json_response({"error": error}, status=429, headers=headers)
        events = text_events(say("finished"))
        if call:
            events = tool_events(call[0], {"calls": [{"name": call[1], "arguments": call[2]}]}, [])
        usage = {"input_tokens": INPUT_TOKENS, "output_tokens": 100}
        response = {"id": uuid.uuid4().hex, "usage": usage | {"total_tokens": sum(usage.values())}}
        events.append({"type": "response.completed", "response": response})
        return web.Response(body=sse(events), content_type="text/event-stream")
