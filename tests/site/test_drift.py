import polars as pl
import pytest
from traffic import HOUR, SILENT, browsing, flows, inside, outside, port_scan, records, save

from tocsin.demo import generate_office
from tocsin.features.fields import derive
from tocsin.site import Review, Site
from tocsin.site.drift import Drift


def notices(*parts, step=100_000):
    drift = Drift()
    steps = (it for part in parts for it in derive(records(part)).sort("end").iter_slices(step))
    return [notice for it in steps for notice in drift.add(it)]


def database(start, hosts=4, hours=2):
    minutes = range(start, start + hours * HOUR, 60)
    return pl.concat(flows(minutes, it, "10.0.9.1", 5432) for it in inside(hosts, subnet=8))


@pytest.mark.parametrize("step", [70, 100_000])
@pytest.mark.parametrize("start", [6 * HOUR, -100 * HOUR], ids=["later", "earlier"])
def test_other_traffic_raises_one_notice_that_names_it(start, step):
    (notice,) = notices(browsing(), database(start), step=step)
    assert notice.traffic == ["internal 5432/tcp from 10.0.8.0/24"]


def test_other_hosts_are_drift_though_they_do_the_same():
    other = browsing("10.0.0.8").with_columns(pl.col("ts") + pl.duration(hours=6))
    (notice,) = notices(browsing(), other)
    assert notice.traffic == ["outbound 443/tcp from 10.0.0.8"]


def test_after_a_day_new_traffic_need_not_replace_the_old():
    def joined(hours):
        usual = database(0, hosts=2, hours=hours + 1)
        minutes = range(hours * HOUR, (hours + 1) * HOUR, 60)
        return pl.concat([usual, *(flows(minutes, it, "192.0.2.1", 25) for it in inside(3))])

    assert [len(notices(joined(hours))) for hours in (8, 30)] == [0, 1]


def test_nights_mornings_scans_and_floods_are_not_drift():
    flood = flows([HOUR + n / 5 for n in range(9000)], outside(9000), "10.0.0.9", 80, **SILENT)
    assert not notices(pl.concat([browsing(), port_scan(ports=2000, gap=1, start=HOUR), flood]))
    assert not notices(generate_office(hosts=30)[0])


def test_detect_tells_of_drift_and_review_asks_about_it_first(tocsin, tmp_path):
    site, log = tmp_path / "site", tmp_path / "log.parquet"
    assert "drift:" not in tocsin("detect", save(log, browsing(), port_scan()), "--site", site).err
    told = tocsin("detect", save(log, database(6 * HOUR)), "--site", site).err
    assert "drift: 100% of recent traffic" in told
    assert "internal 5432/tcp from 10.0.8.0/24" in told
    with Site(site) as opened:
        assert not opened.model().taught
        review = Review(opened)
        first, *others = review.questions(5).to_dicts()
        assert (first["dst_port"], first["similar"], len(others)) == (5432, 480, 4)
        assert "drifted" in first["why"]
        review.answer(first["id"], "benign")
        review.learn()
        assert not review.questions(5)["why"].str.contains("drifted").any()
