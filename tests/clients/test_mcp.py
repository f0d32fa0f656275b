"""The reference MCP server, over stdio and streamable HTTP."""

import socket
import subprocess

from daemon import eventually
from model import call, script

PORT = 3917


def listens():
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", PORT)) == 0


def works(daemon):
    steps = (
        call("mcp__all__get-sum", a=2, b=3),
        call("mcp__all__get-tiny-image"),
        call("mcp__all__get-sum"),
    )
    daemon.cli("run", script(*steps))
    assert [r["outcome"] for r in daemon.records("receipts")] == [
        "succeeded",
        "succeeded",
        "failed",
    ]
    assert "is 5" in daemon.cli("export")


def configure(daemon, line):
    daemon.config.write_text(f"{daemon.config.read_text()}[mcp_servers.all]\n{line}\n")


def test_stdio(daemon):
    configure(daemon, "command = 'mcp-server-everything'")
    works(daemon)


def test_http_and_again_after_the_server_restarts(daemon):
    configure(daemon, f"url = 'http://127.0.0.1:{PORT}/mcp'")
    daemon.env["PORT"] = str(PORT)
    for _ in range(2):
        server = daemon.spawn("mcp-server-everything", "streamableHttp", stdout=subprocess.DEVNULL)
        try:
            eventually(listens, "the server never listens")
            works(daemon)
        finally:
            server.kill()
            server.wait()
