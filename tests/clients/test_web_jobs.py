"""The web page as the place for many jobs: approvals, the truth about each, and review."""

from playwright.sync_api import expect

from daemon import BINARY, ESCALATED, HOLD, eventually
from model import call, faulty, say, script, shell
from test_web import picture, send


def edit(old, new):
    return call("edit_file", path="invoice.py", old_string=old, new_string=new)


def test_a_double_click_allows_one_command(daemon, page):
    send(page, script(*(shell(f"echo {word} >> runs", **ESCALATED) for word in ("one", "two"))))
    allow = page.get_by_role("button", name="Allow", exact=True)
    expect(allow).to_be_enabled()
    box = allow.bounding_box()
    allow.click()
    expect(page.locator(".approval")).to_contain_text("echo two")
    page.mouse.click(box["x"] + 5, box["y"] + 5, click_count=2)
    expect(allow).to_be_enabled()
    assert daemon.read("runs") == "one\n"
    daemon.kill()
    expect(page.get_by_role("alert")).to_contain_text("out of reach")
    with page.expect_event("websocket"):
        allow.click()
    daemon.start()
    expect(page.get_by_role("alert")).not_to_contain_text("reconnecting")
    expect(page.get_by_role("alert")).to_contain_text("that was not sent")
    expect(allow).to_be_enabled()
    assert daemon.read("runs") == "one\n"


def test_whoever_needs_a_person_is_found_and_an_answer_reaches_both_tabs(daemon, page):
    task = script(shell("git push", **ESCALATED))
    daemon.cli("run", "--name", "the old one", script(call("spawn_agent", message=task)))
    for number in range(52):
        daemon.cli("run", f"filler {number}")
    page.reload()
    expect(page).to_have_title("(1) Selvedge")
    expect(page.locator("#threads .thread").first).to_contain_text("the old oneneeds you")
    other = page.context.new_page()
    other.goto(page.url + "#inbox")
    expect(other.locator(".approval")).to_contain_text(
        f"starts with “git push”, in every thread of {daemon.work}"
    )
    picture(other, "inbox")
    other.locator(".approval").get_by_role("link", name="SCRIPT").click()
    other.get_by_role("button", name="Decline").click()
    expect(page).to_have_title("Selvedge")
    other.get_by_role("link", name="↑ the old one").click()
    expect(other.locator("#title")).to_have_text("the old one")


def test_what_is_pending_shows_after_a_reload_and_drafts_stay_apart(daemon, page):
    send(page, script(shell("sleep 100", yield_time_ms=100), shell(f"echo in > running; {HOLD}")))
    daemon.await_file("running")
    send(page, script(faulty(["503"] * 9, say("late"))))
    page.get_by_label("Message").fill("half a thought")
    page.reload()
    expect(page.locator(".unread")).to_contain_text("Not yet read")
    expect(page.get_by_label("Message")).to_have_value("half a thought")
    page.locator(".terminal", has_text="sleep 100").get_by_role("button", name="Stop").click()
    expect(page.locator(".terminal")).to_have_count(0)
    daemon.release()
    expect(page.locator(".activity.retrying")).to_be_visible()
    page.reload()
    expect(page.locator(".activity.retrying")).to_contain_text(", until ")
    page.get_by_role("link", name="New job").click()
    expect(page.get_by_label("Message")).to_have_value("")


def test_a_job_is_started_given_more_reviewed_and_merged(daemon, page):
    daemon.write(
        "invoice.py", 'def total(lines):\n    """In dollars."""\n    return sum(lines) // 100\n'
    )
    daemon.commit()
    page.get_by_role("link", name="New job").click()
    page.get_by_label("Check that must pass").fill("grep round invoice.py")
    page.get_by_label("Limit in dollars").fill("0.001")
    expect(page.get_by_label("Work in a checkout")).to_be_checked()
    picture(page, "new")
    send(page, script(edit("sum(lines) // 100", "round(sum(lines) / 100, 2)")))
    page.get_by_label("New limit in dollars").fill("2")
    page.get_by_role("button", name="Raise the limit").click()
    expect(page.locator("main > header .badge")).to_have_text("ready")
    page.get_by_role("link", name="New job").click()
    page.locator(".thread").click()
    expect(page.locator(".verdict")).to_contain_text("failed before, and passes now")
    expect(page.locator(".plot .curve")).to_be_attached()
    picture(page, "report")
    page.get_by_role("link", name="Review and merge").click()
    expect(page.locator(".row.added .token.keyword")).to_have_text("return")
    page.get_by_role("button", name="Merge", exact=True).click()
    page.get_by_role("button", name="Undo the merge").dispatch_event("click", {"detail": 2})
    expect(page.get_by_role("alert")).to_contain_text("Merged into 1 file")
    assert "round" in daemon.read("invoice.py")
    page.get_by_label("Comment on line 3").last.click()
    page.get_by_placeholder("Tell the agent").fill("Use Decimal")
    picture(page, "changes")
    page.keyboard.press("Enter")
    eventually(lambda: "On invoice.py, line 3:" in daemon.cli("show"), "the comment was lost")


def test_a_comment_stays_with_its_line_and_its_thread(daemon, page):
    daemon.write("invoice.py", "one\n")
    daemon.cli("run", "--name", "older", script(edit("one", "two")))
    daemon.cli("run", "--name", "newer", script(edit("two", "three")))
    box = page.get_by_placeholder("Tell the agent")
    for name in ("older", "newer"):
        page.locator(".thread", has_text=name).click()
        expect(page.locator("#title")).to_have_text(name)
        page.get_by_role("link", name="Changes").click()
        page.get_by_label("Comment on line 1").last.click()
        expect(box).to_have_value("")
        box.fill(f"About {name}")
    daemon.cli("run", "--continue", script(edit("three", "above\nthree")))
    expect(page.get_by_label("Changes of").locator("option")).to_have_count(3)
    box.press("Enter")
    expect(page.locator(".row.added code")).to_have_text(["above", "three"])
    eventually(lambda: "About newer" in daemon.cli("show", "newer"), "the comment was lost")
    assert "line 1:\n> > three" in daemon.cli("show", "newer")


def test_a_blocked_job_goes_on_in_one_click(daemon, page):
    daemon.run(BINARY, "run", "--until", "test -e key", "find the key")
    page.locator(".thread").click()
    expect(page.locator(".activity.blocked")).to_be_visible()
    daemon.write("key", "")
    page.get_by_role("button", name="Go on").click()
    expect(page.locator(".verdict h3")).to_have_text("Done")


def test_changes_by_turn_and_undo(daemon, page):
    daemon.write("invoice.py", "one\n")
    daemon.cli("run", script(edit("one", "two")))
    daemon.cli(
        "run", "--continue", script(call("spawn_agent", message=script(edit("two", "three"))))
    )
    daemon.cli("wait")
    page.locator(".thread").click()
    page.get_by_role("link", name="Changes").click()
    expect(page.locator(".row code")).to_have_text(["one", "three"])
    page.get_by_label("Changes of").select_option(index=2)
    page.get_by_role("button", name="Undo this turn").click()
    expect(page.locator("#changes .badge")).to_have_text("undone")
    page.get_by_label("Changes of").select_option(index=0)
    expect(page.locator(".row code")).to_have_text(["one", "two"])


def test_output_is_whole_and_coloured_and_a_hit_opens_at_its_place(daemon, page):
    coloured = r"printf '\033[31mred\033[0m \033]0;title\007\033[38;5;208mplain\033[0m\n'"
    coloured += "; seq 30000; exit 3"
    daemon.cli("run", script(shell(coloured), shell("echo nee''dle")))
    for _ in range(6):
        daemon.cli("run", "--continue", script(*[call("update_plan", plan=[])] * 20))
    page.get_by_label("Search all threads").fill("needle")
    page.get_by_role("link", name="needle").click()
    expect(page.locator(".found")).to_contain_text("needle")
    expect(page.locator(".found")).to_be_in_viewport()
    assert page.evaluate("[...CSS.highlights.get('found')].map(String)") == ["needle"]
    expect(page.locator(".call.failed .why")).to_have_text("Exit code 3.")
    page.get_by_role("button", name="Read the whole output").click()
    expect(page.locator(".ansi-red")).to_have_text("red")
    expect(page.locator(".whole").get_by_text("plain")).to_have_css("color", "rgb(255, 135, 0)")
    whole = page.locator(".output.whole").text_content()
    assert whole.startswith("red plain\n1\n") and "\n15000\n" in whole


def test_streaming_leaves_the_scroll_alone(daemon, page):
    send(page, script(shell(f"seq 200; {HOLD}; echo more; sleep 100")))
    output = page.locator(".output")
    expect(output).to_contain_text("200")
    output.evaluate("box => new Promise(done => { box.onscroll = done; box.scrollTop = 0 })")
    daemon.release()
    expect(output).to_contain_text("more")
    assert output.evaluate("box => box.scrollTop") == 0
    daemon.cli("interrupt")


def test_schedules(daemon, page):
    page.get_by_role("link", name="Schedules").click()
    daemon.cli("schedule", "add", "--every", "2h", "--name", "Triage", "look")
    expect(page.locator(".schedule")).to_contain_text("every 2 hours")
    page.get_by_role("button", name="Run now").dblclick(delay=100)
    page.get_by_role("button", name="Pause").dblclick(delay=100)
    expect(page.locator(".schedule")).to_contain_text("paused, since you paused it · 1 run")
    expect(page.locator(".schedule .badge")).to_have_text("last run: done")
    page.get_by_role("link", name="The latest run").click()
    expect(page.locator(".agent")).to_have_text("no script")
    page.get_by_role("link", name="Costs").click()
    expect(page.locator(".plot")).to_contain_text("$0.")
    picture(page, "costs")
