"""The page, in real Chromium, beside a real daemon."""

import http.client
import re
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from helpers import configure, entry, eventually, program, run
from playwright.sync_api import expect, sync_playwright
from synthetic import message

from spamnb.reading.message import identity_of

SPAM, UNSURE = message("spam", 500), [message("ham", n) for n in range(500, 503)]
HOSTILE = (
    b'From: "<img src=x onerror=alert(1)>" <x@evil.example>\n'
    b"Subject: </title><script>alert(1)</script>\n"
    b"Content-Type: text/html\n\n<p>Lunch is at noon &lt;b&gt;<img src=http://127.0.0.1:9/a.png>"
    b"<a href=http://127.0.0.1:9/>cash prize</a><script>alert(1)</script>"
)
SCREENS = ["/", "/review", "/history", "/senders", "/try", f"/message/{identity_of(HOSTILE)}"]

expect.set_options(timeout=30_000)


@pytest.fixture
def serve(start):
    def served():
        server = start("web", "--listen", "127.0.0.1:0", until=None, stdout=subprocess.PIPE)
        return server.process.stdout.readline().decode().strip()

    return served


@pytest.fixture
def page():
    """Nothing may open a dialog, break the security policy, or be asked of another host."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"))
        page, faults = browser.new_page(), []
        page.on("dialog", faults.append)
        page.on("pageerror", faults.append)
        page.on(
            "console", lambda line: "Content Security" in line.text and faults.append(line.text)
        )
        page.on("request", lambda asked: ":9/" in asked.url and faults.append(asked.url))
        yield page
        browser.close()
    assert not faults


@pytest.fixture
def sorting(db, box, start, serve):
    configure("ham_cutoff = 1e-12")  # so that the synthetic good mail is unsure
    for raw in (SPAM, *UNSURE, HOSTILE):
        box.put(raw)
    start("watch", box.root)
    return serve()


def visit(page, address, path):
    page.goto(address)
    page.goto(address.partition("/?")[0] + path)


def test_review_by_keyboard_and_by_many_with_undo(page, sorting, box):
    visit(page, sorting, "/review")
    expect(page.locator(".row")).to_have_count(5)
    first = page.locator(".row input").nth(1).get_attribute("value")
    [raw] = [each for each in (*UNSURE, HOSTILE) if identity_of(each) == first]
    page.keyboard.type("jjs")
    expect(page.get_by_role("status")).to_contain_text("” as spam, and moved to Junk")
    assert (box.where(raw), entry(raw)) == ([".Junk"], ("spam", "person"))
    expect(page.locator(".row").nth(1)).to_be_focused()
    page.keyboard.press("u")
    expect(page.get_by_role("status")).to_contain_text("Undone")
    assert (box.where(raw), entry(raw)[0]) == ([""], None)
    page.get_by_label("Choose all: Unsure mail").check()
    page.locator(".many").get_by_text("Not spam").click()
    expect(page.locator(".row")).to_have_count(1)
    assert [entry(each) for each in UNSURE] == [("ham", "person")] * 3


def test_a_message_is_only_text_and_stays_unread_and_its_sender_can_be_blocked(page, sorting, box):
    before = box.files()
    visit(page, sorting, SCREENS[-1])
    expect(page.locator("h1")).to_have_text("</title><script>alert(1)</script>")
    expect(page.locator(".text")).to_contain_text("noon <b>")
    expect(page.locator(".text mark.for").filter(has_text="prize").first).to_be_visible()
    assert not page.locator("main img, main script, .text a").count() and box.files() == before
    page.get_by_text("Block sender").click()
    expect(page.locator(".verdict")).to_contain_text("You blocked this sender")
    page.get_by_role("button", name="Undo", exact=True).click()
    expect(page.get_by_role("status")).to_contain_text("Undone")
    assert not run("senders").out
    box.paths(HOSTILE)[0].unlink()
    page.reload()
    expect(page.locator("main")).to_contain_text("It has been deleted")


def test_every_screen_fits_a_phone_and_history_senders_and_try_work(page, sorting, box):
    for number in range(600, 660):
        box.put(message("spam", number))
    page.set_viewport_size({"width": 360, "height": 700})
    page.emulate_media(color_scheme="dark")
    for path in SCREENS:
        visit(page, sorting, path)
        assert page.locator("html").evaluate("html => html.scrollWidth") <= 360, path
    visit(page, sorting, "/")
    expect(page.locator("#alerts")).to_contain_text("is connected")
    eventually(lambda: box.count(".Junk") >= 61)
    page.get_by_role("link", name="History").click()
    page.get_by_text("Older").click()
    expect(page.locator(".row")).to_have_count(15)
    page.get_by_label("Search").fill("EVIL.example")
    page.keyboard.press("Enter")
    expect(page.locator(".row")).to_have_count(1)
    page.get_by_role("link", name="Senders").click()
    for typed, said in (("co.uk", "public suffix"), ("Shop.example", "Allowed shop.example")):
        page.get_by_label("An address or a domain to allow").fill(typed)
        page.keyboard.press("Enter")
        expect(page.get_by_role("status")).to_contain_text(said)
    page.get_by_role("link", name="Try").click()
    page.locator("textarea").fill(message("spam", 700).decode())
    page.get_by_text("Score it").click()
    expect(page.locator(".verdict .badge")).to_contain_text("✕ spam")


def test_an_empty_installation_explains_itself_and_creates_nothing(page, serve):
    address = serve()
    for path in SCREENS[:-1]:
        visit(page, address, path)
        expect(page.locator("main")).not_to_contain_text("cannot be shown")
    visit(page, address, "/")
    expect(page.locator("main")).to_contain_text("spamnb setup")
    assert not Path(".local").exists()


def test_it_needs_its_token_its_host_its_origin_and_a_post(sorting, box):
    parts = urlsplit(sorting)

    def ask(method, path, body=None, **headers):
        connection = http.client.HTTPConnection(parts.netloc, timeout=30)
        kind = {"Content-Type": "application/x-www-form-urlencoded"}
        connection.request(method, path, body, kind | headers)
        response = connection.getresponse()
        response.text = response.read().decode()
        connection.close()
        return response

    assert {ask("GET", path).status for path in [*SCREENS, "/?token=wrong", "/nowhere"]} == {403}
    cookie = ask("GET", f"/?{parts.query}").getheader("Set-Cookie")
    assert "HttpOnly" in cookie and parts.query[6:] not in cookie
    signed_in = {"Cookie": cookie.partition(";")[0]}
    shown = ask("GET", "/review", **signed_in)
    assert "default-src 'none'" in shown.getheader("Content-Security-Policy")
    marking = f"as=ham+{identity_of(SPAM)}&back=//evil.example"
    keyed = marking + "&key=" + re.search(r'name="key" value="(\w+)', shown.text)[1]
    refused = [
        ask("GET", "/review", Host="evil.example", **signed_in),
        ask("GET", f"/mark?{keyed}", **signed_in),
        ask("POST", "/mark", keyed),
        ask("POST", "/mark", marking, **signed_in),
        ask("POST", "/mark", keyed, Origin="http://127.0.0.1:1", **signed_in),
        ask("POST", "/mark", keyed, Origin="null", **signed_in),
    ]
    assert [each.status for each in refused] == [403, 405, 403, 403, 403, 403] and not entry(SPAM)
    done = ask("POST", "/mark", keyed, Origin=f"http://{parts.netloc}", **signed_in)
    assert done.getheader("Location").startswith("/review?") and box.where(SPAM) == [""]
