"""A job and a turn in large repositories, as ratios to git: beside_git.py BINARY.

The two take turns, so that a change in the machine's speed falls on both.
"""

import asyncio
import itertools
import statistics
import subprocess
import sys
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

from bench import median_ms
from model import script, shell
from rig import Rig, adopt_orphans, rig_for

ROUNDS = 9
FILES_IN_A_FOLDER = 100

Work = Callable[[], Awaitable[object]]


def fill(top: Path, files: int) -> None:
    for number in range(files):
        folder = top / str(number // FILES_IN_A_FOLDER)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{number}.txt").write_text(f"file {number}\n" * 100)


def git(rig: Rig, *words: str) -> None:
    subprocess.run(["git", *words], cwd=rig.workspace, env=rig.env, check=True, capture_output=True)


def make_repository(rig: Rig, tracked: int, ignored: int) -> None:
    fill(rig.workspace / "src", tracked)
    fill(rig.workspace / "node_modules", ignored)
    (rig.workspace / ".gitignore").write_text("node_modules/\n")
    rig.commit_workspace()
    # Git trusts the times in its index only once the index is a second newer than the files.
    time.sleep(2)
    git(rig, "status")
    subprocess.run(["sync", "-f", rig.workspace], check=True)


async def compare(name: str, ours: Work, theirs: Work) -> None:
    first = await median_ms(1, ours)
    pairs = [(await median_ms(1, ours), await median_ms(1, theirs)) for _ in range(ROUNDS)]
    own, gits = (statistics.median(side) for side in zip(*pairs, strict=True))
    ratios = sorted(one / other for one, other in pairs)
    print(f"{name}: {own:.0f} ms, the first time {first:.0f} ms; git {gits:.0f} ms")
    print(
        f"  ours over git's: {statistics.median(ratios):.2f}, {ratios[0]:.2f} to {ratios[-1]:.2f}"
    )


async def job(rig: Rig) -> None:
    async def ours() -> None:
        work = script(shell("touch made"))
        await rig.cli("run", "--worktree", "--until", "test -e made", work)

    async def theirs() -> None:
        git(rig, "worktree", "add", "--detach", "../worktree")
        git(rig, "worktree", "remove", "../worktree")

    make_repository(rig, tracked=20_000, ignored=40_000)
    await compare("a job among 20,000 tracked and 40,000 ignored files", ours, theirs)


async def turn(rig: Rig) -> None:
    first, last = "src/0/0.txt", "src/999/99999.txt"
    numbers = itertools.count()

    async def ours() -> None:
        await rig.cli("run", script(shell(f"echo {next(numbers)} | tee {first} {last}")))

    async def theirs() -> None:
        git(rig, "status", "--porcelain")

    make_repository(rig, tracked=100_000, ignored=0)
    await compare("a turn among 100,000 files", ours, theirs)
    diff = await rig.cli("diff")
    assert first in diff and last in diff, "the diff is not whole"


async def main(binary: str) -> None:
    adopt_orphans()
    for workload in (job, turn):
        async with rig_for(binary, record=False) as rig:
            await workload(rig)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
