"""`selvedge chat` and `ls --watch`, in tmux."""

import signal
from pathlib import Path

import pytest

from daemon import BINARY, ESCALATED, HOLD, eventually
from model import call, say, script, shell
from terminal import Terminal


@pytest.fixture
def chat(daemon):
    daemon.write("invoice.py", "old\n")
    (daemon.work / ".agents/skills/tidy").mkdir(parents=True)
    daemon.write(
        ".agents/skills/tidy/SKILL.md", "---\nname: tidy\ndescription: Tidies up\n---\nTidy."
    )
    (daemon.work / ".agents/skills/diff").mkdir()
    daemon.write(".agents/skills/diff/SKILL.md", "---\nname: diff\ndescription: A namesake\n---\n")
    daemon.commit()
    terminal = Terminal(daemon)
    terminal.open(BINARY)
    terminal.shows("scripted/scripted")
    yield terminal
    terminal.tmux("kill-server")


def test_typing_steers_and_a_kill_loses_nothing(daemon, chat):
    chat.enter(script(shell(f"echo ran >> runs; echo live''ly; {HOLD}")))
    chat.shows("│ lively")
    chat.enter(script(say("**b\\157ld** and `code`\n\n- one\n")))
    chat.shows("not yet read")
    daemon.kill()
    chat.shows("The daemon is gone")
    chat.enter("while it is down")
    chat.shows("that was not sent")
    daemon.start()
    daemon.release()
    chat.shows("b\\157ld and code\n\n• one")
    chat.hides("not yet read")
    chat.shows("> while it is down\nscripted/scripted · context 0% · $0.")
    assert daemon.read("runs") == "ran\n"


def test_no_key_answers_an_approval_that_it_was_not_meant_for(daemon, chat):
    one, two = (shell(f"echo {word} >> runs", **ESCALATED) for word in ("one", "two"))
    chat.enter(script(shell(f"echo in > running; {HOLD}"), one, two))
    daemon.await_file("running")
    chat.keys("-l", "sa")
    chat.shows("> sa")
    daemon.release()
    chat.shows("first send your message")
    chat.keys("-l", "y A")
    chat.shows("> say A")
    chat.keys("C-c")
    chat.shows("One key answers")
    chat.keys("y", "y", "y")
    chat.shows("┆ echo two")
    chat.shows("One key answers")
    assert daemon.read("runs") == "one\n"
    daemon.cli("deny")
    chat.shows("It no longer waits")


def test_the_first_letter_of_a_message_answers_nothing(daemon, chat):
    chat.enter(script(shell("echo ran >> runs", **ESCALATED)))
    for words in ("Stop that", "you must not", "Actually no", "can you wait"):
        chat.shows("One key answers")
        chat.keys("-l", words)
        chat.shows(f"> {words}")
        chat.keys("C-c")
    chat.shows("One key answers")
    assert (len(daemon.records("approvals")), daemon.read("runs")) == (1, "")
    chat.keys("S")
    chat.shows("Enter gives that answer")
    chat.keys("Enter")
    daemon.await_file("runs")


def test_a_command_or_a_skill_is_no_answer_to_a_question(daemon, chat):
    chat.enter(script(call("request_user_input", questions=[{"id": "a", "question": "Which?"}])))
    chat.shows("Your answer")
    chat.enter("/tidy")
    chat.shows("not yet read: /tidy")
    chat.enter("!echo mine > own")
    chat.enter("the first")
    chat.shows("Answered")
    daemon.await_file("own")


def test_lines_history_and_completion(daemon, chat):
    chat.keys("-l", "look at @invo")
    chat.keys("Tab", "M-Enter")
    chat.enter("pasted\nlines")
    chat.shows("no script")
    assert "> look at @invoice.py\n> pasted\n> lines" in daemon.cli("show")
    chat.keys("C-d")
    eventually(lambda: not chat.screen(), "it did not leave")
    chat.open(BINARY, "chat")
    chat.shows("/help")
    chat.keys("Up")
    chat.shows("> look at @invoice.py\n  pasted")
    chat.keys("C-c", "/", "t")
    chat.shows("/tidy · Tidies up")
    chat.keys("C-c")
    chat.enter(f"/resume {daemon.records('ls')[1]['id']}")
    chat.shows("no script")
    chat.enter("/quit")
    eventually(lambda: len(daemon.records("ls")) == 1, "the blank thread stayed")


def test_the_slash_commands(daemon, chat):
    edit = call("edit_file", path="invoice.py", old_string="old", new_string="new")
    for typed, shown in [
        ("/plan", "· plan mode"),
        (script(shell("echo x > planned")), "Read-only file system"),
        ("/plan", "Plan mode is off"),
        (script(edit), "1 file changed"),
        ("/diff", "+++ b/invoice.py"),
        ("/undo", "Put back"),
        ("!echo mi''ne | tee own", "│ mine"),
        ("/model other", "scripted/other"),
        ("/review", "Review the uncommitted changes"),
        ("/compact", "compacting the context"),
        ("/goal finish --until 'test -e own'", "$ test -e own"),
        ("/goal", "Goal (complete)"),
        ("/nothing", "there is no command /nothing"),
    ]:
        chat.enter(typed)
        chat.shows(shown)
        chat.idle()
    assert (daemon.read("invoice.py"), daemon.read("planned")) == ("old\n", "")


def test_ls_watches_this_project(daemon, chat):
    chat.close()
    daemon.cli("run", "-C", str(daemon.outside), "--name", "elsewhere", "hi")
    chat.open(BINARY, "ls", "--here", "--watch")
    daemon.cli("run", "--detach", "--name", "nearby", script(shell(HOLD)))
    chat.shows("working")
    daemon.release()
    chat.shows("done ")
    with_history = chat.screen()
    assert "$0." in with_history
    assert with_history.count("nearby") == 1
    assert "elsewhere" not in with_history


def test_a_line_for_a_prompt_of_run_that_was_settled_does_not_answer_the_next(daemon):
    steps = (shell(f"echo {word} >> runs", **ESCALATED) for word in ("one", "two"))
    terminal = Terminal(daemon)
    terminal.open(BINARY, "run", script(*steps))
    terminal.shows("┆ echo one")
    # The line is typed as soon as the second prompt shows, with no process started in between.
    terminal.tmux("pipe-pane", "-IO", "grep -qa '┆ echo two' && echo y")
    daemon.cli("deny")
    terminal.shows("That came too soon")
    terminal.tmux("kill-server")
    assert daemon.read("runs") == ""


def test_closing_the_terminal_ends_it_while_a_message_waits_for_the_daemon(daemon, chat):
    pid = int(chat.tmux("display", "-p", "#{pane_pid}"))
    daemon.servers[-1].send_signal(signal.SIGSTOP)
    chat.enter("is anybody there")
    # With no socket, the daemon counts as stopped, and a client waits for it.
    (daemon.home / "app.sock").unlink()
    daemon.kill()
    chat.close()
    status = Path(f"/proc/{pid}/cmdline")
    eventually(lambda: not status.exists() or not status.read_text(), "it runs on")


def test_an_unknown_command_leaves_no_draft_and_new_starts_afresh(daemon, chat):
    chat.enter("look at @invoice.py, please")
    chat.shows("no script")
    assert "The content of invoice.py:" in daemon.cli("show")
    chat.enter("/nonsense")
    chat.shows("there is no command /nonsense")
    chat.enter("/permissions read-only")
    chat.shows('The sandbox is "read-only"')
    chat.enter("/new")
    eventually(lambda: len(daemon.records("ls")) == 2, "no new thread")
    assert [thread["sandboxMode"] for thread in daemon.records("ls")] == ["read-only"] * 2
    chat.enter("/mcp")
    chat.shows("There is no server")


def test_a_job_is_listed_and_merged(daemon, chat):
    daemon.cli("run", "--worktree", "--name", "helper", script(shell("echo new > made")))
    chat.enter("/jobs")
    chat.shows("ready         helper")
    chat.enter("/merge helper")
    chat.shows("into your files")
    assert daemon.read("made") == "new\n"
