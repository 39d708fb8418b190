from base64 import b64encode
from collections import Counter
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from html.parser import HTMLParser

import pytest

from tocsin.errors import InputError
from tocsin.flows.report import ReadReport
from tocsin.outputs import _report, write_report
from tocsin.outputs._timeline import MOST_BARS, draw_timeline


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.pieces = [], []
        self.feed(source)
        self.text = " ".join(" ".join(self.pieces).split())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        if self.lasttag == "script" and data.strip():
            self.script = data
        elif self.lasttag != "style":
            self.pieces.append(data)

    def all(self, name):
        return [attributes for tag, attributes in self.tags if tag == name]


@pytest.fixture
def report(tmp_path):
    def write(frame, **options):
        write_report(frame, tmp_path / "report.html", **options)
        return Page((tmp_path / "report.html").read_text(encoding="utf-8"))

    return write


def test_the_page_has_what_a_colleague_needs(report, incidents):
    page = report(incidents(), reports=[ReadReport("conn.log", "zeek", records=1234, flows=1234)])
    for expected in (
        "2 high", "1 medium", "1 closed as benign", "1,234 rows", "Timeline", "Top hosts",
        "Every attempt was the same size.", "CaJxA82D4HGxRzEgjc", "2001:db8::1", "T1110",
        "ip.addr == 66.35.250.204 && tcp.port == 80", "test.csv: 0, 31",
    ):  # fmt: skip
        assert expected in page.text
    assert "None" not in page.text
    assert "incomplete" not in page.text
    order = [card["data-severity"] for card in page.all("details")]
    assert order == ["high", "high", "medium", "low", "high"]  # the closed one comes last


def test_the_page_fetches_nothing_and_allows_only_its_own_script(report, incidents):
    page = report(incidents())
    assert not [tag for tag, attributes in page.tags if "src" in attributes or tag == "link"]
    (policy,) = [meta["content"] for meta in page.all("meta") if "http-equiv" in meta]
    assert "default-src 'none'" in policy
    assert b64encode(sha256(page.script.encode()).digest()).decode() in policy


def test_text_from_logs_stays_text(report, incidents, flow):
    def page_with(text):
        sample = {name: text if isinstance(value, str) else value for name, value in flow.items()}
        change = dict.fromkeys(("id", "family", "signal", "status", "src_ip", "proto"), text)
        change |= {"reasons": [text, text], "top_sources": [text], "evidence": [sample]}
        read = ReadReport(text, text, failure=text, warnings=[text], malformed=Counter([text]))
        return report(incidents(change), reports=[read], passed_over=[(text, text)])

    plain, hostile = page_with("plain"), page_with("\"'></title><img src=x>{{7*7}}\u202e\x1b")
    assert [(tag, *names) for tag, names in hostile.tags] == [
        (tag, *names) for tag, names in plain.tags
    ]
    assert "<img src=x>{{7*7}}\\u202e\\x1b" in hostile.text
    assert hostile.text.isprintable()


def test_a_file_name_need_not_be_unicode(report, incidents):
    assert "caf\\udce9.log" in report(incidents(), reports=[ReadReport("caf\udce9.log")]).text


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"failure": "damaged gzip"}, "a.log: damaged gzip"),
        ({"malformed": Counter(short=30)}, "a.log: 30 of 100 rows were malformed"),
    ],
)
def test_a_blind_run_does_not_look_clean(report, incidents, fault, cause):
    page = report(incidents().clear(), reports=[ReadReport("a.log", records=100, **fault)])
    assert "incidents may be missing" in page.text
    assert cause in page.text
    assert "No incidents in the part of the input that could be read." in page.text


def test_incidents_from_a_table_have_no_timeline_or_hosts(report, incidents):
    page = report(incidents("table"))
    assert "Web Attack in 12 rows" in page.text
    assert not any(word in page.text for word in ("Timeline", "Top hosts", "Wireshark"))


def test_a_long_list_is_cut_and_says_so(report, incidents, monkeypatch):
    monkeypatch.setattr(_report, "MOST_LISTED", 20)
    monkeypatch.setattr(_report, "MOST_WITH_SAMPLES", 5)
    page = report(incidents(*["sweep"] * 29, "guessing"))
    assert len(page.all("details")) == 20
    assert page.text.count("Sample flows") == 5
    assert all(part in page.text for part in ("1 high", "29 medium", "Another 10", "40 times"))


@pytest.mark.parametrize("seconds", [0, 90, 86400, 10**9])
def test_the_timeline_fits_any_span(incidents, seconds):
    start = datetime(1970, 1, 1, tzinfo=UTC)
    end = start + timedelta(seconds=seconds)
    early = {"first_seen": start, "last_seen": start}
    late = {"first_seen": end, "last_seen": end, "severity": "low"}
    timeline = draw_timeline(incidents(late, *[early] * MOST_BARS))
    assert (timeline.start, timeline.end) == (start, end)
    assert 2 <= len(timeline.ticks) <= 7
    assert all(0 < bar.left <= bar.left + bar.width < 100 for bar in timeline.bars)
    totals = {severity: sum(slices) for severity, slices in timeline.activity.items()}
    assert totals == {"high": MOST_BARS, "low": 1}


def test_an_unwritable_path_gets_one_line(incidents, tmp_path):
    with pytest.raises(InputError, match=r"report\.html: No such file"):
        write_report(incidents(), tmp_path / "missing" / "report.html")
