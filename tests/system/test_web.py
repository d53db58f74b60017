"""The page, in real Chromium, beside a real daemon."""

import http.client
import re
import shlex
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from helpers import configure, entry, eventually, folder_of, once, program, run
from letters import letter, mail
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
    def served(*options):
        server = start(
            "web", *options, "--listen", "127.0.0.1:0", until=None, stdout=subprocess.PIPE
        )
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
    expect(page.locator(".targets")).to_have_text("http://127.0.0.1:9/")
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
        page.locator("html").evaluate("html => html.style.fontSize = '200%'")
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


def said(page, words):
    expect(page.get_by_role("status")).to_contain_text(words)


def row_of(page, raw):
    return page.locator(f".row[data-name^='{identity_of(raw)}']")


def titled(raw, subject):
    return re.sub(rb"Subject: .*", b"Subject: " + subject.encode(), raw)


def test_after_back_keys_and_ticks_stay_with_their_messages(page, db, box, serve):
    raws = [titled(message("spam", number), f"Prize {number}") for number in range(500, 530)]
    for raw in raws:
        box.put(raw)
    once(box)
    visit(page, serve(), "/review")
    by_id = {identity_of(raw): raw for raw in raws}

    def in_order():
        expect(page.locator(".row")).to_have_count(20)
        return [by_id[each.get_attribute("value")] for each in page.locator(".row input").all()]

    opened = in_order()[17]

    page.keyboard.press("j")
    row_of(page, opened).get_by_role("link").click()
    expect(page.locator(".then")).to_contain_text("much like the spam that you get")
    page.go_back()
    expect(row_of(page, opened)).to_be_focused()
    page.keyboard.press("s")
    said(page, f"Marked “Prize {500 + raws.index(opened)}” as spam")
    assert [raw for raw in raws if entry(raw)] == [opened]

    listed = in_order()
    row_of(page, listed[-1]).focus()
    page.locator("html").evaluate("html => html.scrollTo(0, 0)")
    page.keyboard.press("s")  # which only brings the row into sight
    expect(page.locator(".row:focus")).to_be_in_viewport()
    for raw in listed[:2]:
        row_of(page, raw).get_by_role("checkbox").check()
    row_of(page, listed[2]).get_by_role("link").click()
    page.get_by_text("Back to the list").click()
    expect(page.locator("#chosen")).to_have_text("2 chosen")
    page.locator(".many").get_by_text("Spam", exact=True).click()
    said(page, "”, “")
    for go in (page.go_back, page.reload):
        go()
        expect(page.locator("#chosen")).to_have_text("0 chosen")
        assert not page.locator(".row input:checked").count()
    assert {raw for raw in raws if entry(raw)} == {*listed[:2], opened}
    page.get_by_text("The rest of Junk: 7 more").click()
    expect(page.locator(".row")).to_have_count(7)


def test_a_form_acts_once_and_undo_goes_step_by_step_and_can_be_retried(page, db, box, serve):
    raws = [mail(f"x@{number}.example", number=number) for number in range(500, 504)]
    for raw in raws:
        box.put(raw)
    once(box)
    visit(page, serve(), "/review")
    with page.expect_request("**/mark") as sent:
        row_of(page, raws[0]).get_by_text("Not spam").click()
    said(page, "as not spam")
    again = page.request.post(
        sent.value.url,
        data=sent.value.post_data,
        headers={"Content-Type": "application/x-www-form-urlencoded"},
    )
    assert again.url == page.url and ">Undo<" in again.text()
    # The second click of two, when it comes after the next page has loaded.
    row_of(page, raws[2]).get_by_text("Not spam").dispatch_event("click", {"detail": 2})
    row_of(page, raws[1]).get_by_text("Not spam").dblclick()
    expect(row_of(page, raws[1])).to_have_count(0)
    assert [box.where(raw) for raw in raws] == [[""], [""], [".Junk"], [".Junk"]]

    box.root.rename("away")
    page.keyboard.press("u")
    said(page, "It could not be undone")
    Path("away").rename(box.root)
    page.get_by_role("button", name="Undo").dblclick()
    said(page, "Undone: Marked")
    assert [box.where(raw) for raw in raws[:2]] == [[""], [".Junk"]]
    page.keyboard.press("u")
    expect(page.locator(".row")).to_have_count(4)
    assert box.count(".Junk") == 4 and not page.get_by_role("button", name="Undo").count()

    box.flag(box.paths(raws[3])[0], "T")
    row_of(page, raws[3]).get_by_text("Not spam").click()
    said(page, "Nothing was changed for")
    assert box.paths(raws[3])[0].name.endswith(",T") and not entry(raws[3])


def test_two_accounts_on_a_redis_model_with_a_daemon_that_stops(
    page, db, box, remote, redis, start, serve
):
    provider, proxy = remote()
    run("import", "--db", redis.url, "-", stdin=run("export").stdout)
    path = configure(f'db = "{redis.url}"').rename("other.toml")
    address = serve("--config", path)
    with path.open("a") as file:  # as `setup` would, after the page has started
        file.write(f'\n[[accounts]]\nname = "home"\nmaildir = "{box.root}"')
        file.write(f'\n[[accounts]]\nname = "work"\nurl = "{proxy.url}"')
    shop = [titled(mail("news@shop.example"), f"Offer {number}") for number in range(3)]
    provider.create("Junk")
    provider.add([*shop, SPAM])
    box.put(SPAM)
    daemon = start("watch", "--config", path, "home", "work", Path("Mialdir").absolute())
    eventually(lambda: len(provider.listing("Junk")) == 4 and box.where(SPAM) == [".Junk"])

    visit(page, address, "/review")
    expect(page.locator(".alert")).to_contain_text("Mialdir is not connected")
    row_of(page, SPAM).filter(has_text="work").get_by_role("link").click()
    expect(page.locator(".place")).to_contain_text("In Junk of work. It also came to home")
    page.get_by_text("Back to the list").click()
    page.get_by_role("link", name="work", exact=True).click()
    expect(page.locator(".row")).to_have_count(4)
    row_of(page, shop[0]).get_by_text("Not spam").dblclick()
    eventually(lambda: len(provider.listing("INBOX")) == 3)
    daemon.wait_for("you rescued other mail", times=2)
    page.get_by_role("link", name="History").click()
    expect(page.get_by_text("spamnb returned it to INBOX")).to_have_count(2)
    page.get_by_role("link", name="Offer 1").first.click()
    expect(page.locator(".then")).to_contain_text("Spam. The chance of spam was put at >99%")
    expect(page.locator(".verdict")).to_contain_text("1 message from this sender")
    page.get_by_text("Undo the move").dblclick()
    said(page, "Undone for “Offer 1”")
    assert sorted(provider.mail("INBOX")) == sorted([shop[0], shop[2]])
    assert not any(flags for _, _, flags, *_ in provider.listing("INBOX"))

    page.get_by_role("link", name="Overview").click()
    page.get_by_role("link", name="7 days").click()
    expect(page.locator(".tiles strong")).to_have_text(["2", "0", "0", "2"])
    daemon.stop()
    cure = page.locator(".alert", has_text="home is not being watched").locator("code")
    program, *arguments = shlex.split(cure.inner_text())
    assert subprocess.run([program, *arguments, "--once"], cwd="/").returncode == 0


def test_senders_are_counted_found_explained_and_erased(page, db, serve):
    people = "Émile Müller <e@bücher.example>", "山田 <y@jp.example>", "bob+shop@friend.example"
    run("train", "--sent", folder_of("sent", [letter(each, n) for n, each in enumerate(people)]))
    run("block", "jp.example", *(f"{number}.example" for number in range(1000, 1059)))
    run("allow", "zed@z.example")
    visit(page, serve(), "/senders")
    expect(page.locator("main h2")).to_have_text(["Allowed 1", "Blocked 60", "Correspondents 4"])
    page.locator("#block").get_by_text("Next").click()
    expect(page.locator("#block .entry")).to_have_count(10)
    searches = {"ÉMILE muller": 1, "Bücher.example": 1, "bob+shop@friend": 1, "to": 0, "山田": 1}
    for typed, count in searches.items():
        page.get_by_label("Search").fill(typed)
        with page.expect_navigation():
            page.keyboard.press("Enter")
        assert page.locator("#people .entry").count() == count, typed
    expect(page.locator("#people")).to_contain_text("blocked, by the entry jp.example")
    page.get_by_label("Erase y@jp.example").click()
    said(page, "Erased y@jp.example")
    expect(page.get_by_label("Search")).to_have_value("山田")
    assert "y@jp" not in run("senders", "@").out
    page.get_by_role("button", name="Undo").click()
    expect(page.locator("#people .entry")).to_have_count(1)
    field = page.get_by_label("An address or a domain to block")
    field.fill("ann@@x")
    page.keyboard.press("Enter")
    said(page, "That did not work")
    expect(field).to_have_value("ann@@x")
    field.fill("you@home.example")
    page.keyboard.press("Enter")
    said(page, "Blocked you@home.example. Take care")


def test_history_tells_of_the_first_start_and_try_says_how_it_read(page, lived_in, serve):
    lived_in.put(mail("=?utf-8?q?=C3=89mile?= " + "x" * 90 + " <e@xn--bcher-kva.example>", "ham"))
    once(lived_in)
    address = serve()
    visit(page, address, "/history")
    expect(page.locator(".scans")).to_contain_text("learned 60 as spam, found in Junk")
    visit(page, address, "/history?q=émile+BÜCHER.example")
    expect(page.locator(".row")).to_have_count(1)
    visit(page, address, "/try")
    page.locator("textarea").fill("Note: cheap pills\nDate: today")
    page.get_by_text("Score it").click()
    page.get_by_text("Read it as mail").click()
    expect(page.locator(".how")).to_contain_text("read as mail")
    page.go_back()
    expect(page.locator(".how")).to_contain_text("read as a plain text")
    form = page.locator("main form")
    form.evaluate("f => { f.text.hidden = true; f.text.value = '山 '.repeat(1.5e6); f.submit() }")
    expect(page.locator("main")).to_contain_text("at most 1,000,000 characters")
    page.context.clear_cookies()
    page.goto(address + "x")
    expect(page.locator("main")).to_contain_text("The token changes each time")


def test_an_empty_installation_explains_itself_and_creates_nothing(page, serve):
    address = serve()
    for path in SCREENS[:-1]:
        visit(page, address, path)
        expect(page.locator("main")).not_to_contain_text("cannot be shown")
    visit(page, address, "/")
    expect(page.locator("main")).to_contain_text("spamnb setup")
    assert not Path(".local").exists()


def test_an_unknown_account_is_refused_and_a_button_says_that_it_drops_a_label(
    page, db, box, serve
):
    configure('[labels]\nbills = "Bills"')
    raw = message("ham", 500)
    box.put(raw)
    run("watch", box.root, "--once")
    run("mark", "bills", identity_of(raw))
    address = serve()
    visit(page, address, f"/message/{identity_of(raw)}")
    assert page.get_by_role("button", name="Not spam or bills").count() == 1
    visit(page, address, "/review?account=wrok")
    assert "No account of that name" in page.content()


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
