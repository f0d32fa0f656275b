"""`selvedge web`, in Chromium. With SCREENSHOTS set to a folder, pictures are saved there."""

import os
import re
import subprocess

from playwright.sync_api import expect

from daemon import BINARY, ESCALATED, HOLD, eventually
from model import call, say, script, shell, together

expect.set_options(timeout=30_000)


def send(page, text):
    """To the thread that is open, or else as a new job."""
    if "#" not in page.url or page.url.endswith("#"):
        page.get_by_role("link", name="New job").click()
    page.get_by_label("Message").fill(text)
    page.keyboard.press("Control+Enter")
    expect(page).to_have_url(re.compile("/timeline$"))
    expect(page.get_by_label("Message")).to_have_value("")


def picture(page, name):
    if folder := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=f"{folder}/{name}.png")


def test_the_timeline_is_whole_after_a_closed_tab_and_a_killed_daemon(daemon, page):
    send(
        page, script(shell(f"echo 語; {HOLD}; echo after"), shell("echo ran >> runs", **ESCALATED))
    )
    expect(page.locator(".output")).to_have_text("語")
    address, context = page.url, page.context
    page.close()
    page = context.new_page()
    page.goto(address)
    expect(page.locator(".output")).to_have_text("語")

    for release in (daemon.release, None):
        daemon.kill()
        expect(page.get_by_role("alert")).to_contain_text("out of reach")
        release and release()
        daemon.start()
        expect(page.get_by_role("alert")).to_be_hidden()
        expect(page.locator(".approval")).to_have_count(1)
    allow = page.get_by_role("button", name="Allow", exact=True)
    expect(allow).to_be_enabled()
    allow.press("Enter")
    expect(page.locator(".turn > article")).to_contain_text(
        ["SCRIPT", "語\nafter", "echo ran", "done"]
    )
    expect(page.locator(".turn > article")).to_have_count(4)
    assert daemon.read("runs") == "ran\n"


def test_steering_a_question_and_interrupting(daemon, page):
    send(page, script(shell(f"echo in > running; {HOLD}")))
    expect(page.get_by_role("button", name="Steer")).to_be_visible()
    daemon.await_file("running")
    question = {"id": "q", "question": "Which?", "options": [{"label": "This one"}]}
    send(page, script(call("request_user_input", questions=[question]), shell("sleep 100")))
    daemon.release()
    page.get_by_role("button", name="This one").click()
    page.get_by_role("button", name="Answer").click()
    expect(page.locator(".call.working")).to_contain_text("sleep 100")
    page.get_by_role("button", name="Interrupt").click()
    expect(page.locator(".ending")).to_have_text("The turn was interrupted.")
    expect(page.locator(".turn")).to_have_count(1)


def test_text_is_never_markup_and_the_page_needs_its_token(daemon, page, browser):
    markup = "<img src=x onerror=alert(1)><script>alert(1)</script>"
    words = f"**bold** {markup} [link](javascript:alert(1)) ![picture](http://example.com/a.png)"
    daemon.cli("run", "--name", markup, script(shell(f"echo '{markup}'"), say(words)))
    page.locator(".thread").click()
    expect(page.locator(".agent strong")).to_have_text("bold")
    expect(page.locator(".agent")).to_contain_text(markup)
    expect(page.locator("main img, main script, #threads img, a[href^=javascript]")).to_have_count(
        0
    )
    assert "default-src 'none'" in page.request.get(page.url).headers["content-security-policy"]

    stranger = browser.new_page()
    stranger.goto(page.url)
    expect(stranger.get_by_role("alert")).to_contain_text("needs its token")
    expect(stranger.locator(".thread")).to_have_count(0)
    stranger.close()


def test_a_long_thread_loads_a_page_at_a_time(daemon, page):
    hundred = together(*[call("update_plan", plan=[])] * 100)
    daemon.write("prompt", script(*[hundred] * 100))
    with (daemon.work / "prompt").open() as prompt:
        arguments = BINARY, "-c", "model_context_window=100000000", "run"
        assert daemon.spawn(*arguments, stdin=prompt, stderr=subprocess.DEVNULL).wait() == 0
    page.locator(".thread").click()
    expect(page.locator(".agent")).to_be_in_viewport()
    expect(page.locator(".turn > article")).to_have_count(100)
    page.get_by_role("button", name="Show earlier").click()
    expect(page.locator(".turn > article")).to_have_count(200)


def test_plans_diffs_receipts_agents_and_search_at_any_width(daemon, page):
    daemon.write(
        "invoice.py", "def total(lines):\n    return sum(line.cents for line in lines) // 100\n"
    )
    daemon.write("check", "grep -q round invoice.py && echo '12 passed in 0.31s'")
    steps = {
        "Fix the rounding": "completed",
        "Run the tests": "completed",
        "Push the branch": "in_progress",
    }
    daemon.cli(
        "run",
        "--name",
        "Update the changelog",
        script(call("spawn_agent", message="Check the dates")),
    )
    task = script(
        call(
            "update_plan", plan=[{"step": step, "status": status} for step, status in steps.items()]
        ),
        call(
            "edit_file",
            path="invoice.py",
            old_string="sum(line.cents for line in lines) // 100",
            new_string="round(sum(line.cents for line in lines) / 100, 2)",
        ),
        shell("sh check"),
        shell(
            "git push origin fix-rounding", justification="Pushing needs the network.", **ESCALATED
        ),
    )
    daemon.cli("run", "--detach", "--name", "Invoices lose their cents", task)
    page.get_by_role("link", name="Invoices lose").first.click()
    expect(page.locator(".approval")).to_contain_text("Outside the sandbox")
    expect(page.locator(".plan .now")).to_have_text("Push the branch")
    expect(page.locator(".diff .added")).to_contain_text("round(")
    page.locator(".call", has_text="sh check").get_by_text("Receipt").press("Enter")
    expect(page.locator("details[open] h3")).to_have_text(["Owner", "Governor", "Executor"])
    # The model's script would only distract in the pictures.
    page.locator(".user").evaluate("script => script.remove()")
    page.evaluate("document.activeElement.blur()")
    page.mouse.move(0, 0)
    expect(page.get_by_role("button", name="Decline")).to_be_enabled()
    for scheme, width in (("light", 1280), ("dark", 1280), ("light", 375)):
        page.emulate_media(color_scheme=scheme)
        page.set_viewport_size({"width": width, "height": 1040})
        assert page.evaluate("document.documentElement.scrollWidth") == width
        picture(page, f"{scheme}-{width}")

    page.get_by_role("button", name="Decline").click()
    expect(page.locator(".badge.declined")).to_be_visible()
    page.get_by_role("link", name="Changes").click()
    expect(page.locator("#changes .row.added")).to_contain_text("round(")
    page.get_by_label("All threads", exact=True).click()
    search = page.get_by_placeholder("Search all threads")
    expect(search).to_be_visible()
    page.keyboard.press("/")
    expect(search).to_be_focused()
    page.keyboard.type("changelog")
    expect(page.locator("#threads .thread")).to_have_count(1)
    page.locator("#threads .thread").press("Enter")
    page.get_by_role("link", name="Agents").click()
    expect(page.locator(".tree ul .thread")).to_contain_text("Check the dates")
    picture(page, "agents")
    eventually(
        lambda: daemon.records("daemon", "status")[0]["unfinishedThreads"] == 0, "still working"
    )
