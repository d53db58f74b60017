"""The HTTP API of `serve`."""

import json
import shutil
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from http.client import HTTPConnection

import pytest
from helpers import entry, eventually, run
from openapi_schema_validator import OAS30Validator
from openapi_spec_validator import validate
from prometheus_client.parser import text_string_to_metric_families
from served import TOKEN, served
from synthetic import message

from spamnb.model.model import Model
from spamnb.server import api
from spamnb.server.backlog import MOST_REQUESTS
from spamnb.server.connections import Options
from spamnb.server.http_server import MAX_CONNECTIONS

SPAM, HAM = message("spam", 500), message("ham", 500)
TEXTS = ["Claim your FREE reward now, cheap pills", "Minutes of the planning meeting"]
MAX_SIZE = 10_000


@pytest.fixture(scope="module")
def server(tmp_path_factory, trained_once):
    folder = tmp_path_factory.mktemp("http")
    shutil.copy(trained_once, folder / "site.db")
    options = "--site-db", "site.db", "--users", "users", "--allow-tell", "--max-size", MAX_SIZE
    with served(folder, *options) as server:
        yield server


@pytest.fixture(scope="module")
def description(server):
    return server.http("GET", "/openapi.json").json


@pytest.fixture
def call(server, description):
    """Make a request, and hold its reply to the description."""

    def called(method, path, body=None, status=200, **headers):
        reply = server.http(method, path, body, **headers)
        assert reply.status == status, reply.body
        operation = description["paths"][path.partition("?")[0]][method.lower()]
        response = operation["responses"][str(status)]
        if "$ref" in response:
            response = description["components"]["responses"][response["$ref"].split("/")[-1]]
        schema = response["content"]["application/json"]["schema"]
        OAS30Validator(schema | {"components": description["components"]}).validate(reply.json)
        return reply.json

    return called


def test_the_description_is_valid_and_has_every_route_and_limit(description):
    validate(description)
    app = api.application(None, None, Options(True, 1, 1), TOKEN)
    routes = {
        (rule.rule, method.lower())
        for rule in app.url_map.iter_rules()
        for method in rule.methods - {"HEAD", "OPTIONS"}
    }
    assert routes == {(path, m) for path, methods in description["paths"].items() for m in methods}
    content = description["components"]["requestBodies"]["Content"]
    texts = content["content"]["application/json"]["schema"]["properties"]["texts"]
    assert texts["maxItems"] == api.MAX_TEXTS
    assert f"{api.MAX_JSON_BYTES >> 20} MiB of JSON" in content["description"]


def test_mail_gets_the_object_that_classify_prints(server, call):
    printed = run("classify", "--json", "--db", server.folder / "site.db", stdin=SPAM).out
    reply = call("POST", "/v1/classify", SPAM)
    spam = reply["probability"]
    assert reply.pop("probabilities") == {"spam": spam, "ham": pytest.approx(1 - spam)}
    assert reply == json.loads(printed)


def test_explain_gives_the_shares_of_the_score_or_of_any_label(call):
    explained = call("POST", "/v1/explain", SPAM)
    shares = {each["token"]: each["share"] for each in explained.pop("tokens")}
    assert explained == call("POST", "/v1/classify", SPAM)
    assert sum(shares.values()) == pytest.approx(explained["score"])
    against = call("POST", "/v1/explain?label=ham&user=new", SPAM)["tokens"]
    assert {each["token"]: -each["share"] for each in against} == pytest.approx(shares)
    first, second = call("POST", "/v1/explain", {"texts": TEXTS})["results"]
    assert "pills" in [each["token"] for each in first["tokens"]] and second["verdict"] == "ham"


def test_forget_takes_a_lesson_back(call):
    assert call("POST", "/v1/learn?label=spam&user=fay", HAM)["verdict"] == "spam"
    outcomes = [call("POST", "/v1/forget?user=fay", HAM)["outcome"] for _ in range(2)]
    assert outcomes == ["forgotten", "unknown"]
    assert call("POST", "/v1/classify?user=fay", HAM)["verdict"] == "ham"
    assert call("POST", "/v1/forget", {"texts": ["a"]}) == {"results": [{"outcome": "unknown"}]}


def test_a_reply_says_that_a_label_is_new(call):
    labels = ["spam", "rec.autos", "rec.autos", "rec.auto"]
    replies = [call("POST", f"/v1/learn?label={label}&user=gil", HAM) for label in labels]
    assert [each.get("new_label") for each in replies] == [None, True, None, True]


def test_over_a_site_model_every_label_has_a_probability_and_can_be_explained(call):
    for label, text in (("cars", "brake"), ("food", "bread")):
        call("POST", f"/v1/learn?user=young&label={label}", {"texts": [text]})
    [result] = call("POST", "/v1/explain?user=young&label=cars", {"texts": ["brake"]})["results"]
    assert result["verdict"] == "cars" and "brake" in [each["token"] for each in result["tokens"]]
    assert list(result["probabilities"]) == ["cars", "food", "ham", "spam"]
    assert sum(result["probabilities"].values()) == pytest.approx(1)


def test_a_caller_can_ask_for_unsure_below_a_probability(call):
    [plain] = call("POST", "/v1/classify", {"texts": TEXTS[1:]})["results"]
    for step, verdict in ((-1e-6, "ham"), (1e-6, "unsure")):
        path = f"/v1/classify?unsure_below={plain['probabilities']['ham'] + step}"
        assert call("POST", path, {"texts": TEXTS[1:]})["results"][0]["verdict"] == verdict


def test_texts_get_a_verdict_each_in_order(call):
    results = call("POST", "/v1/classify", {"texts": [*TEXTS, "", "\ud800\0"]})["results"]
    assert [each["verdict"] for each in results[:-1]] == ["spam", "ham", "unsure"]
    assert call("POST", "/v1/classify", {"texts": []}) == {"results": []}
    assert len(call("POST", "/v1/classify", {"texts": ["a"] * api.MAX_TEXTS})["results"]) == 1000


def test_a_lesson_is_for_its_user_and_is_logged(server, call):
    learned = [call("POST", "/v1/learn?label=Spam&user=Ann", HAM) for _ in range(2)]
    assert [(r["outcome"], r["verdict"]) for r in learned] == [("new", "spam"), ("known", "spam")]
    assert call("POST", "/v1/classify?user=ann", HAM)["verdict"] == "spam"
    assert call("POST", "/v1/classify?user=b%20verdict=x", HAM)["verdict"] == "ham"
    results = call("POST", "/v1/learn?label=ham&user=ann", {"texts": TEXTS})["results"]
    assert [each["outcome"] for each in results] == ["new", "new"]
    assert entry(TEXTS[0], server.folder / "users/ann/model.db") == ("ham", "person")
    assert (server.log.count("told user=ann "), server.log.count("scored user=ann ")) == (4, 1)
    assert "scored user=b%20verdict%3Dx id=" in server.log


def test_one_text_is_a_correction(call):
    [result] = call("POST", "/v1/learn?label=ham&user=cy", {"texts": TEXTS[:1]})["results"]
    assert result["verdict"] == "ham"


@pytest.mark.parametrize("given", [None, "Bearer", "Bearer wrong", "Bearer é", f"Basic {TOKEN}"])
def test_all_but_the_health_check_needs_the_token(server, description, call, given):
    for path, methods in description["paths"].items():
        for method, operation in methods.items():
            status = 200 if operation.get("security") == [] else 401
            call(method.upper(), path, status=status, Authorization=given)
    assert server.http("GET", "/none", Authorization=given).headers["WWW-Authenticate"] == "Bearer"


@pytest.mark.parametrize(
    ("path", "body", "kind", "status", "cure"),
    [
        ("classify", b"", "message/rfc822", 400, "empty"),
        ("classify", HAM, "text/plain", 415, "message/rfc822"),
        ("classify", b"{", "application/json", 400, "not JSON"),
        ("classify", b"\xff\xff", "application/json", 400, "not JSON"),
        ("classify", b"[" * 100_000, "application/json", 400, "not JSON"),
        ("classify", b'["a"]', "application/json", 400, '"texts"'),
        ("classify", {"texts": "a"}, "application/json", 400, '"texts"'),
        ("classify", {"texts": [1]}, "application/json", 400, '"texts"'),
        ("classify", {"texts": [""] * 1001}, "application/json", 413, "at most 1000"),
        ("classify", b"x" * (MAX_SIZE + 1), "message/rfc822", 413, str(MAX_SIZE)),
        ("classify?usr=a", HAM, "message/rfc822", 400, "only user"),
        ("classify?user=a&user=b", HAM, "message/rfc822", 400, "once"),
        ("classify?user=a%0Ab", HAM, "message/rfc822", 400, "printable"),
        ("classify?user=", HAM, "message/rfc822", 400, "printable"),
        ("learn", HAM, "message/rfc822", 400, "label=spam"),
        ("learn?label=unsure", HAM, "message/rfc822", 400, "choose another"),
        ("learn?label=a%1Bb", HAM, "message/rfc822", 400, "printable"),
        ("classify?unsure_below=80", HAM, "message/rfc822", 400, "between 0 and 1"),
        ("classify?unsure_below=nan", HAM, "message/rfc822", 400, "between 0 and 1"),
        ("explain?label=bills", HAM, "message/rfc822", 400, "one of: ham, spam"),
        ("forget?label=ham", HAM, "message/rfc822", 400, "only user"),
    ],
    ids=range(21),
)
def test_a_bad_request_gets_its_cure_as_json(call, path, body, kind, status, cure):
    assert cure in call("POST", f"/v1/{path}", body, status, Content_Type=kind)["error"]


def test_the_web_servers_own_refusals_are_json_too(server, call):
    assert call("POST", "/v1/classify", b"", 413, Content_Length=str(1 << 30))["error"]
    missing, wrong = server.http("GET", "/none"), server.http("GET", "/v1/learn")
    assert (missing.status, wrong.status) == (404, 405) and "POST" in wrong.headers["Allow"]
    assert missing.json["error"] and wrong.json["error"]
    with socket.create_connection(("127.0.0.1", server.port), 30) as client:
        client.sendall(b"nonsense\r\n\r\n")
        head, _, body = client.makefile("rb").read().partition(b"\r\n\r\n")
    assert b" 400 " in head and json.loads(body)["error"]


def test_a_client_that_sends_too_much_before_it_reads_is_told_the_limit(server, call):
    for headers in ({}, {"Expect": "100-continue"}):
        assert (
            str(MAX_SIZE) in call("POST", "/v1/learn", b"x" * (68 << 20), 413, **headers)["error"]
        )


def test_idle_connections_give_way_and_the_oldest_first(server, call):
    with ExitStack() as stack:
        idle = []
        for _ in range(MAX_CONNECTIONS + 30):
            idle.append(stack.enter_context(closing(HTTPConnection("127.0.0.1", server.port, 5))))
            idle[-1].request("GET", "/none")
            idle[-1].getresponse().read()
        call("GET", "/healthz")
        assert idle[0].sock.recv(1) == b""
        idle[-1].request("GET", "/healthz")
        assert idle[-1].getresponse().status == 200


@pytest.mark.parametrize(
    ("accept", "kind"),
    [
        (None, "text/plain; version=0.0.4"),
        ("text/plain;version=0.0.4;q=0.5,*/*;q=0.1", "text/plain; version=0.0.4"),
        ("application/openmetrics-text;version=1.0.0", "application/openmetrics-text; version=1."),
        ("application/openmetrics-text;q=0.1,text/plain;q=0.9", "text/plain"),
        ("application/openmetrics-text;q=0", "text/plain"),
        ("text/plain;version=1.0.0;q=0.2,application/openmetrics-text", "application/openmetrics"),
    ],
)
def test_metrics_come_in_the_format_asked_for(server, accept, kind):
    reply = server.http("GET", "/metrics", Accept=accept)
    assert reply.headers["Content-Type"].startswith(kind)
    assert reply.body.endswith(b"# EOF\n") == ("openmetrics" in kind)


def test_metrics_count_both_protocols_and_name_no_user(server, call):
    def samples():
        text = server.http("GET", "/metrics").body.decode()
        assert "dee" not in text and "made-up" not in text
        families = text_string_to_metric_families(text)
        return {(s.name, *s.labels.values()): s.value for f in families for s in f.samples}

    before = samples()
    call("POST", "/v1/classify?user=dee", SPAM)
    server.verdict(SPAM, "dee")
    call("POST", "/v1/learn?user=dee&label=made-up", HAM)
    call("GET", "/healthz")
    totals = {k: v - before.get(k, 0) for k, v in samples().items() if k[0].endswith("_total")}
    assert {k: v for k, v in totals.items() if v and k[0].startswith("spamnb")} == {
        ("spamnb_verdicts_total", "spam"): 2,
        ("spamnb_lessons_total", "other", "new"): 1,
    }


def test_a_plain_server_refuses_lessons_and_users_and_says_when_it_has_no_model(home):
    assert "SPAMNB_TOKEN" in run("serve", "--http", "127.0.0.1:0", status=1).err
    with served(home) as server:
        for path, status, cure in (
            ("learn?label=spam", 403, "--allow-tell"),
            ("forget", 403, "--allow-tell"),
            ("classify?user=ann", 400, "--users"),
            ("classify", 503, "spamnb train"),
        ):
            reply = server.http("POST", f"/v1/{path}", HAM)
            assert reply.status == status and cure in reply.json["error"]
        assert str(home) not in server.http("GET", "/healthz").json["error"]


def test_lessons_for_a_busy_model_leave_threads_for_other_requests(server, call):
    def learn(number):
        return server.http("POST", "/v1/learn?label=ham&user=busy", message("ham", number))

    call("POST", "/v1/learn?label=spam&user=busy", SPAM)
    waiting, sent = MOST_REQUESTS // 2, MOST_REQUESTS + 30
    with ThreadPoolExecutor(sent) as clients:
        with Model(str(server.folder / "users/busy/model.db")) as model, model.store.writing():
            asked = [clients.submit(learn, number) for number in range(sent)]
            eventually(lambda: sum(not each.done() for each in asked) == waiting)
            call("POST", "/v1/classify?user=busy", SPAM)
            call("POST", "/v1/learn?label=spam&user=not-busy", SPAM)
            assert sum(not each.done() for each in asked) == waiting
        statuses = sorted(each.result().status for each in asked)
    assert statuses == [200] * waiting + [503] * (sent - waiting)
