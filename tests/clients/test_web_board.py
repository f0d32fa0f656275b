"""The morning after: many jobs on one board, and what must not go wrong around it."""

from playwright.sync_api import expect

from daemon import BINARY, ESCALATED, HOLD, eventually
from model import call, faulty, say, script, shell
from test_web import picture, send

CHECK = "--until", "sh tests/all.sh"
# A name, what its agent does, its flags, and where it then stands.
ENDINGS = [
    ("Round prices to whole cents", [shell("echo cents > price")], CHECK, "ready"),
    ("Document the export format", [shell("echo text > export.md")], (), "ready"),
    ("Rename the settings file", [shell("echo theirs > settings")], (), "in conflict"),
    ("Make the flaky test pass", [shell("echo true > tests/all.sh")], CHECK, "unproven"),
    ("Upgrade the payment library", [], ("--until", "echo no key; false"), "blocked"),
    ("Split the large module", [shell("true")] * 2, ("--max-cost", "0.0001"), "out of money"),
    ("Translate the error messages", [faulty(["400"] * 9, say("late"))], (), "failed"),
    ("Look for unused code", [], (), "unchanged"),
]  # fmt: skip


def make_project(daemon, name):
    (daemon.work / name / "tests").mkdir(parents=True)
    daemon.write(f"{name}/tests/all.sh", "grep cents price\n")
    daemon.write(f"{name}/settings", "old\n")
    identity = "git config user.name a; git config user.email a@b"
    daemon.run("sh", "-c", f"cd {name}; git init -q; {identity}; git add .; git commit -qm start")


def start(daemon, project, name, steps, flags=()):
    arguments = "run", "-d", "--worktree", "-C", project, "--name", name, *flags, script(*steps)
    return daemon.cli(*arguments).strip()


def row(page, name):
    return page.locator("li.job", has_text=name).first


def test_thirty_jobs_of_three_projects_each_have_their_next_step(daemon, page):
    for project in ("billing", "shop", "website"):
        make_project(daemon, project)
        ended = [start(daemon, project, name, steps, flags) for name, steps, flags, _ in ENDINGS]
        daemon.run(BINARY, "wait", *ended)
        daemon.write(f"{project}/settings", "mine\n")
        start(daemon, project, "Publish the release", [shell("git push", **ESCALATED)])
        start(daemon, project, "Watch the nightly build", [call("sleep", seconds=3600)])
    page.reload()
    expect(page.locator("li.job")).to_have_count(30)
    groups = ["Needs you: 18", "Ready to merge: 6", "Under way: 3", "The latest of the rest: 3"]
    expect(page.locator(".board > h3")).to_have_text(groups)
    for name, *_, standing in ENDINGS:
        expect(row(page, name).locator(".badge")).to_have_text(standing)
    picture(page, "board")

    phone = page.context.new_page()
    phone.set_viewport_size({"width": 375, "height": 800})
    phone.goto(page.url)
    expect(row(phone, "Round prices").get_by_role("button", name="Commit")).to_be_visible()
    assert phone.evaluate("document.documentElement.scrollWidth") == 375
    picture(phone, "board-phone")

    daemon.kill()
    daemon.start()
    expect(page.get_by_role("alert")).to_be_hidden()
    row(page, "Round prices").get_by_role("button", name="Commit").click()
    expect(page.get_by_role("alert")).to_contain_text("Committed as")
    assert daemon.run("git", "-C", "billing", "show", "HEAD:price").stdout == "cents\n"
    row(page, "Make the flaky").get_by_role("button", name="Discard").click()
    expect(phone.get_by_label("The latest of the rest").locator("li.job")).to_have_count(5)

    row(page, "Make the flaky").get_by_role("link").click()
    expect(page.get_by_role("alert")).to_be_hidden()
    expect(page.locator("#report")).to_contain_text("The work changes the check: tests/all.sh")
    runs = ["Before the work", "On the work", "Without those changes"]
    expect(page.locator(".check summary")).to_contain_text(runs)
    picture(page, "evidence")


def test_the_picture_of_the_readme(daemon, page):
    for project, endings in (("billing", ENDINGS[0:6:2]), ("shop", ENDINGS[1:6:2])):
        make_project(daemon, project)
        daemon.run(BINARY, "wait", *[start(daemon, project, *ending[:3]) for ending in endings])
        daemon.write(f"{project}/settings", "mine\n")
    start(daemon, "shop", "Watch the nightly build", [call("sleep", seconds=3600)])
    page.set_viewport_size({"width": 1280, "height": 880})
    page.reload()
    expect(page.locator(".board > h3")).to_have_text(
        ["Needs you: 4", "Ready to merge: 2", "Under way: 1"]
    )
    picture(page, "readme")


def test_enter_starts_no_job_and_the_form_outlasts_going_back(daemon, page):
    (daemon.outside / "app").mkdir()
    page.get_by_role("link", name="New job").click()
    page.get_by_label("Message").fill("do it")
    page.keyboard.press("Enter")
    page.get_by_label("Project").fill("~/app")
    page.keyboard.press("Enter")
    expect(page.locator(".fields")).to_contain_text(f"in your own files, in {daemon.outside}/app")
    page.get_by_role("link", name="Costs").click()
    page.go_back()
    expect(page.get_by_label("Project")).to_have_value("~/app")
    assert daemon.cli("ls") == ""
    page.get_by_role("button", name="Start").click()
    expect(page.locator("#about")).to_contain_text(f"{daemon.outside}/app")


def test_a_message_that_could_not_be_sent_goes_once_when_it_is_sent_again(daemon, page):
    send(page, "first")
    expect(page.locator(".agent")).to_be_visible()
    daemon.kill()
    expect(page.get_by_role("alert")).to_contain_text("out of reach")
    page.get_by_label("Message").fill("second")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("that was not sent")
    daemon.start()
    expect(page.get_by_role("alert")).not_to_contain_text("reconnecting")
    page.keyboard.press("Enter")
    expect(page.locator(".user")).to_have_text(["first", "second"])
    expect(page.get_by_role("alert")).to_be_hidden()


def test_a_comment_names_its_path_and_its_turn_and_does_not_follow_to_another(daemon, page):
    (daemon.work / "a b").mkdir()
    for word in ("one", "two"):
        flags = ("--continue",) if word == "two" else ()
        daemon.cli("run", *flags, script(shell(f"echo {word} > 'a b/c é.txt'")))
    page.locator(".thread").click()
    page.get_by_role("link", name="Changes").click()
    turns, box = page.get_by_label("Changes of"), page.get_by_placeholder("Tell the agent")
    turns.select_option(index=1)
    page.get_by_label("Comment on line 1").click()
    turns.select_option(index=2)
    expect(page.locator(".row code")).to_have_text(["one", "two"])
    expect(box).to_have_count(0)
    page.get_by_label("Comment on line 1").last.click()
    page.get_by_role("button", name="Cancel").click()
    page.get_by_label("Comment on line 1").last.click()
    box.fill("Why?")
    box.press("Enter")
    sent = "On a b/c é.txt, line 1, as changed by the turn “"
    eventually(lambda: sent in daemon.cli("show"), lambda: daemon.cli("show"))


def test_changes_and_costs_go_on_while_an_approval_waits(daemon, page):
    send(page, script(shell(f"{HOLD}; echo new > made"), shell("deploy", **ESCALATED)))
    costs = page.context.new_page()
    costs.goto(page.url.split("#")[0] + "#costs")
    by_day = costs.locator(".part", has_text="By day").locator("li")
    expect(by_day).to_have_count(1)
    before = by_day.text_content()
    page.get_by_role("link", name="Changes").click()
    daemon.release()
    expect(page.locator(".approval")).to_contain_text("in this thread” covers this very command")
    expect(page.locator("#changes .row.added code")).to_have_text("new")
    expect(by_day).not_to_have_text(before)


def test_a_question_shows_what_its_choices_mean_and_can_be_declined(daemon, page):
    choice = {"label": "Fast", "description": "Skips the slow tests"}
    send(
        page,
        script(
            call(
                "request_user_input",
                questions=[{"id": "q", "question": "How?", "options": [choice]}],
            )
        ),
    )
    expect(page.locator(".choices")).to_contain_text("Skips the slow tests")
    page.get_by_role("button", name="Decline").click()
    expect(page.locator(".badge.declined")).to_be_visible()


def test_the_reader_keeps_their_place(daemon, page):
    daemon.cli(
        "run", script(*[call("update_plan", plan=[])] * 130, say("See [the notes](docs/notes.md)."))
    )
    page.locator(".thread").click()
    expect(page.locator(".agent [data-path]")).to_have_attribute("data-path", "docs/notes.md")
    first = page.locator(".turn > article").first.element_handle()
    page.locator("#timeline").evaluate("pane => { pane.scrollTop = 0 }")
    expect(page.get_by_role("button", name="To the latest")).to_be_visible()
    top = first.bounding_box()["y"]
    page.get_by_role("button", name="Show earlier").click()
    expect(page.locator(".user")).to_have_count(1)
    eventually(lambda: abs(first.bounding_box()["y"] - top) < 2, "what was being read has moved")
    send(page, "one more thing")
    expect(page.locator(".user").last).to_be_in_viewport()
