"""One command through Selvedge, beside one through the agent's own shell: agent_bench.py BINARY.

A step is the time between two of the agent's requests to its model.
"""

import asyncio
import itertools
import statistics
import sys

from agent_hosts import AgentHosts, task
from rig import Rig, adopt_orphans, rig_for

STEPS = 40
ALONE = {
    "claude": ["claude", "--allowedTools=Bash", "--permission-mode=dontAsk", "--print"],
    "codex": ["codex", "exec", "--skip-git-repo-check", "--sandbox=danger-full-access"],
}


async def step_ms(rig: Rig, hosts: AgentHosts, command: list[str]) -> float:
    hosts.times.clear()
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), asyncio.subprocess.DEVNULL)
    work = task(*[f"echo {number}" for number in range(STEPS)])
    process = await asyncio.create_subprocess_exec(
        *command, work, env=rig.env, cwd=rig.workspace, **quiet
    )
    assert await process.wait() == 0 and len(hosts.times) > STEPS, f"{command} did not do the task"
    return 1000 * statistics.median(
        later - earlier for earlier, later in itertools.pairwise(hosts.times)
    )


async def main(binary: str) -> None:
    adopt_orphans()
    async with rig_for(binary, record=False) as rig:
        hosts = await AgentHosts(record=False).serve(rig)
        await rig.start()
        for agent, alone in ALONE.items():
            own = await step_ms(rig, hosts, alone)
            ours = await step_ms(rig, hosts, [binary, "run", "--agent", agent])
            print(f"{agent}: own shell {own:.1f} ms, ours {ours:.1f} ms, {ours - own:+.1f} ms")


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
