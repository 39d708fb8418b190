import html
import re
import time
from urllib.parse import parse_qsl, urlsplit

import pytest
from sites import stored
from traffic import HOUR, beacon, port_scan

from tocsin.errors import InputError
from tocsin.site import Review, Site, verdict_log
from tocsin.web import _listing, _worker

SCANNER, BEACON, GUESSER = "10.0.0.66", "10.0.0.7", "10.0.0.8"


def log(site):
    with Site(site) as opened:
        return verdict_log(opened)


def status(site, source):
    return stored(site).filter(src_ip=source)["status"].item()


def address(site, source):
    return "/incidents/" + stored(site).filter(src_ip=source)["id"].item()


def listed(site, page):
    sources = dict(stored(site).select("id", "src_ip").rows())
    return [sources[id] for id in re.findall(r'class="row \w+" id="(\w+)"', page.text)]


def field(page, name):
    return re.search(f'name="{name}" value="([^"]*)"', page.text)[1]


def answer(visit, verdict):
    return visit(
        "/questions", {"question": field(visit("/questions"), "question"), "verdict": verdict}
    )


def judge(visit, path, verdict):
    return visit(path, {"scope": field(visit(path), "scope"), "verdict": verdict})


def test_incidents_are_filtered_searched_and_ordered(site, visit):
    assert listed(site, visit()) == stored(site)["src_ip"].to_list()
    expected = [
        ({"family": "scan"}, [SCANNER]),
        ({"direction": "outbound"}, [BEACON]),
        ({"severity": "low"}, []),
        ({"status": "closed"}, []),
        ({"q": "10.0.0.6"}, []),
        ({"q": "10.0.0.64/26"}, [SCANNER]),
        ({"q": "203.0.113."}, [BEACON]),
        ({"q": "443"}, [BEACON]),
        ({"q": "PASSWORD 22/tcp"}, [GUESSER]),
        ({"q": ".* ("}, []),
        ({"since": "2026-03-02T00:30", "until": "2026-03-02T02:30+01:00"}, [GUESSER]),
        ({"order": "latest"}, [BEACON, GUESSER, SCANNER]),
    ]
    for query, sources in expected:
        page = visit(**query)
        assert (page.status_code, listed(site, page)) == (200, sources), query


def test_pages_hold_each_incident_once(site, visit, monkeypatch):
    monkeypatch.setattr(_listing, "PAGE", 2)
    first, second = (listed(site, visit(page=number)) for number in (1, 2))
    assert (len(first), first + second) == (2, stored(site)["src_ip"].to_list())
    assert listed(site, visit(page=10**30)) == second
    assert listed(site, visit(page="x")) == first


def test_a_slice_of_the_timeline_leads_to_the_incidents_that_it_counts(site, visit):
    slices = re.findall(r'<a href="([^"]+)" tabindex="-1">.*?<title>(\d+)', visit().text, re.S)
    assert len(slices) > 3
    for link, count in slices[::3]:
        query = dict(parse_qsl(urlsplit(html.unescape(link)).query))
        assert len(listed(site, visit(**query))) == int(count)


def test_a_verdict_on_an_incident_covers_what_was_shown_and_can_be_undone(site, visit):
    path = address(site, BEACON)
    page = visit(path).text
    assert stored(site).filter(src_ip=BEACON)["reasons"][0][0] in html.unescape(page)
    assert "ip.src" in page or "ip.addr" in page
    shown = re.findall("<li>(.*?)</li>", page)
    assert shown == ["c2 from 10.0.0.7 to 203.0.113.9 on 443/tcp"]

    assert "1 incident closed" in judge(visit, path, "benign").text
    assert log(site).select("scopes", "suppressed").rows() == [(shown, 40)]
    assert BEACON not in listed(site, visit())
    assert "hold back 40 flows" in visit("/verdicts").text
    assert "stands already" in judge(visit, path, "benign").text

    assert "undone" in visit("/verdicts", {"revoke": 1}).text
    assert status(site, BEACON) == "open"
    assert visit("/verdicts", {"revoke": 1}).status_code == 400


@pytest.mark.filterwarnings("ignore:drift")
def test_a_scope_that_has_grown_since_it_was_shown_is_refused(site, visit, feed):
    path = address(site, BEACON)
    shown = field(visit(path), "scope")
    feed(beacon(src="10.0.0.17", start=7300, seed=1))
    page = visit(path, {"scope": shown, "verdict": "benign"})
    assert page.status_code == 400
    assert "<li>c2 from 10.0.0.17 to" in page.text
    assert log(site).is_empty()
    visit(path, {"scope": field(page, "scope"), "verdict": "benign"})
    assert len(log(site)["scopes"].item()) == 2


def test_an_incident_recorded_while_the_page_is_open_is_shown_and_can_be_judged(site, visit, feed):
    visit("/questions")
    watching = {"Tocsin-Stamp": re.search('data-stamp="([^"]+)"', visit().text)[1]}
    assert visit(headers=watching).status_code == 204
    feed(port_scan(src="10.0.0.67", start=5 * HOUR))
    assert "10.0.0.67" in listed(site, visit(headers=watching))
    judge(visit, address(site, "10.0.0.67"), "attack")
    assert status(site, "10.0.0.67") == "confirmed"


def test_a_batch_is_learned_when_it_ends_and_undo_reaches_back_into_it(site, visit):
    page = visit("/questions")
    assert "stands for 200 flows" in page.text
    assert f"silence only <b>scan from {SCANNER}" in page.text
    assert f"{SCANNER} opened" in page.text
    guessed = 0
    for _ in range(10):
        assert "Retrained" not in page.text
        guessed += 'guess<dd><span class="verdict benign' in page.text
        last = field(page, "question")
        page = visit("/questions", {"question": last, "verdict": "benign"})
    assert "Retrained. 10 verdicts in force." in page.text
    assert status(site, SCANNER) == "closed"
    assert "Question 1 of" in page.text
    assert f"<b>{guessed}</b> of the latest 10" in page.text
    assert log(site)["batch"].n_unique() == 1

    page = visit("/questions", {"undo": field(page, "undo")})
    assert (field(page, "question"), log(site)["revoked"].sum()) == (last, 1)
    assert "Question 10 of 10" in page.text


def test_a_form_sent_twice_acts_once(site, visit):
    answer(visit, "attack")
    form = {"question": field(visit("/questions"), "question"), "verdict": "benign"}
    undo = {"undo": field(visit("/questions", form), "undo")}
    assert visit("/questions", form).status_code == 400
    assert [visit("/questions", undo).status_code for _ in range(2)] == [200, 400]
    assert log(site).select("verdict", "revoked").rows() == [("attack", False), ("benign", True)]


def test_a_skipped_question_is_not_asked_again_until_wanted(site, visit):
    skipped = field(visit("/questions"), "question")
    answer(visit, "skip")
    assert field(visit("/questions", {"learn": 1}), "question") != skipped
    assert field(visit("/questions", {"again": 1}), "question") == skipped
    assert log(site).is_empty()


def test_an_unclear_family_is_refused_and_left_to_be_corrected(site, visit):
    asked = field(visit("/questions"), "question")
    page = visit("/questions", {"question": asked, "verdict": "bening", "named": 1})
    assert (page.status_code, field(page, "question")) == (400, asked)
    assert "is unclear" in page.text
    assert 'value="bening"' in page.text
    assert log(site).is_empty()


@pytest.mark.parametrize("ending", ["another page", "idleness", "a kill"])
def test_an_unfinished_batch_takes_effect(site, visit, open_client, monkeypatch, ending):
    if ending == "idleness":
        monkeypatch.setattr(_worker, "IDLE_SECONDS", 0.01)
    answer(visit, "benign")
    if ending == "idleness":
        deadline = time.monotonic() + 120
        while visit.worker.session.unlearned and time.monotonic() < deadline:
            time.sleep(0.02)
    else:
        visit(headers={"Tocsin-Stamp": "old"})  # a list in another window does not end the batch
        assert status(site, SCANNER) == "open"
    if ending == "another page":
        visit("/verdicts")
    elif ending == "a kill":
        worker = open_client(site).worker
        worker.prepare()
        worker.do(lambda _: None)
    assert status(site, SCANNER) == "closed"


def test_a_failure_to_learn_loses_no_verdict_and_is_tried_again(site, visit, monkeypatch):
    def fail(_):
        raise InputError("site: disk is full")

    answer(visit, "benign")
    with monkeypatch.context() as patch:
        patch.setattr(Review, "learn", fail)
        assert "stored but not learned: site: disk is full" in visit().text
    assert SCANNER not in listed(site, visit())


def test_progress_outlasts_the_server(site, visit, open_client):
    judge(visit, address(site, SCANNER), "benign")
    page = open_client(site)("/verdicts").text
    assert "280 flagged with 0 verdicts" in page
    assert "80 flagged with 1 verdict" in page


def test_a_table_site_is_reviewed_by_row(table_site, open_client, markup):
    visit = open_client(table_site)
    question = visit("/questions").text
    assert re.search(r"Row \d+ of ", question)
    assert "<dt>size<dd>" in question
    assert markup not in question
    answer(visit, "attack")
    path = "/incidents/" + stored(table_site).filter(family="dos")["id"][0]
    assert "No rule is made" in visit(path).text
    assert judge(visit, path, "dos").status_code == 200
    assert "confirmed" in visit(q="dos").text
    assert visit(q="10.0.0.0/8 80", since="2026-01-01").status_code == 200
    assert log(table_site)["verdict"].to_list() == ["attack", "dos"]


@pytest.mark.parametrize("table_site", ["nb"], indirect=True)
def test_a_model_that_cannot_be_taught_promises_nothing(table_site, open_client):
    visit = open_client(table_site)
    assert "nothing more to ask" in visit("/questions").text
    path = "/incidents/" + stored(table_site)["id"].item()
    assert "does not learn from verdicts" in judge(visit, path, "benign").text
    assert stored(table_site)["status"].item() == "open"


def test_a_site_without_flows_says_so(tmp_path, open_client):
    with Site(tmp_path / "new", create=True):
        visit = open_client(tmp_path / "new")
    assert "No open incidents" in visit().text
    assert "No verdicts yet" in visit("/verdicts").text
    assert "no flows yet" in visit("/questions").text


def test_text_from_logs_and_forms_stays_text(site, visit, markup):
    pages = [visit("/questions"), answer(visit, markup), visit(address(site, SCANNER))]
    pages += [visit("/verdicts"), visit(q=f'">{markup}', family=markup), visit(since=markup)]
    for page in pages:
        assert html.escape(markup) in page.text
        assert "<img" not in page.text
        assert "\u202e" not in page.text


@pytest.mark.parametrize(
    ("path", "form", "query", "code"),
    [
        ("/incidents/none", None, {}, 404),
        ("/incidents/none", {"verdict": "benign", "scope": ""}, {}, 404),
        ("/assets/_guard.py", None, {}, 404),
        ("/", None, {"status": "any"}, 400),
        ("/", None, {"since": "0001-01-01T00:00+10:00"}, 400),
        ("/", None, {"q": "a " * 50}, 400),
        ("/questions", {}, {}, 400),
        ("/verdicts", {"revoke": 10**30}, {}, 400),
        ("/questions", {"verdict": "x" * 20_000}, {}, 413),
        ("/", None, {"q": "x" * 20_000}, 413),
    ],
)
def test_a_faulty_request_is_refused(visit, path, form, query, code):
    assert visit(path, form, **query).status_code == code


@pytest.mark.parametrize(
    "change",
    [
        {"token": ""},
        {"token": "sécret"},
        {"headers": {"Host": "localhost.example"}},
        {"headers": {"Host": "localhost:81"}},
        {"headers": {"Origin": "http://localhost:81"}},
        {"headers": {"Origin": "null"}},
    ],
)
def test_a_stranger_reads_and_changes_nothing(site, visit, change):
    path = address(site, SCANNER)
    form = {"scope": field(visit(path), "scope"), "verdict": "benign"}
    pages = [visit(it, **change) for it in ("/", "/questions", "/assets/keys.js", "/missing")]
    for page in [*pages, visit(path, form, **change)]:
        assert page.status_code == 403
        assert "secret" not in page.text
    assert log(site).is_empty()


def test_pages_are_confined_and_leave_nothing_in_the_browser(visit):
    headers = visit(headers={"Origin": "http://localhost"}).headers
    assert "default-src 'none'" in headers["Content-Security-Policy"]
    assert "unsafe" not in headers["Content-Security-Policy"]
    assert headers["Cache-Control"] == "no-store"
    assert "Set-Cookie" not in headers
