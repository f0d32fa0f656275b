"""Codex's official Python SDK, with `codex_bin` pointed at Selvedge."""

from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from openai_codex import Codex, CodexConfig

from daemon import BINARY, HOLD
from model import say, script, shell


def connect(env, folder):
    return Codex(CodexConfig(codex_bin=BINARY, env=env, cwd=str(folder)))


def work(env, folder, name):
    with connect(env, folder) as codex:
        return (
            codex.thread_start()
            .run(script(shell(f"echo {name} >> runs"), say(name)))
            .final_response
        )


def test_several_processes_share_the_daemon_that_one_of_them_starts(daemon):
    daemon.kill()
    names = ["a", "b", "c", "d"]
    with ProcessPoolExecutor(4, get_context("spawn")) as pool:
        assert list(pool.map(work, [daemon.env] * 4, [daemon.work] * 4, names)) == names
    assert sorted(daemon.read("runs").split()) == names
    assert len(daemon.records("ls")) == 4


def test_the_methods_of_threads_and_turns(daemon):
    with connect(daemon.env, daemon.work) as codex:
        thread = codex.thread_start()
        turn = thread.turn(script(shell(f"echo in > running; {HOLD}")))
        daemon.await_file("running")
        turn.steer("and this")
        turn.interrupt()
        assert turn.run().status.value == "interrupted"

        thread.set_name("mine")
        assert codex.thread_resume(thread.id).run(script(say("again"))).final_response == "again"
        assert len(codex.thread_fork(thread.id).read(include_turns=True).thread.turns) == 2
        codex.thread_archive(thread.id)
        assert [listed.name for listed in codex.thread_list(archived=True).data] == ["mine"]
        assert [model.id for model in codex.models().data] == [
            "scripted",
            "claude/default",
            "codex/default",
        ]
