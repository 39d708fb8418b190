import gzip
import hashlib
import json
import threading
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import polars as pl
import pytest

from tocsin import InputError
from tocsin.evaluation import datasets, downloads
from tocsin.evaluation.families import to_families

CONTENT = b"size,time_taken,label\n1,2,normal\n3,4,smurf\n"
NAMES = ["KDDTrain+.txt.gz", "KDDTest+.txt.gz", "KDDTest-21.txt.gz"]


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    """A loopback server, and pins that point at a plain, a gzipped and a zipped file on it."""
    root = tmp_path / "served"
    root.mkdir()
    (root / "plain").write_bytes(CONTENT)
    (root / "packed").write_bytes(gzip.compress(CONTENT))
    with zipfile.ZipFile(root / "archive", "w") as archive:
        archive.writestr("member", CONTENT)
    with HTTPServer(("127.0.0.1", 0), partial(Quiet, directory=root)) as serving:
        threading.Thread(target=serving.serve_forever, args=[0.01], daemon=True).start()
        serving.root, serving.url = root, f"http://127.0.0.1:{serving.server_port}"
        checksum = hashlib.sha256(CONTENT).hexdigest()
        pins = [
            f"tables/nsl-kdd/{name}\t{len(CONTENT)}\t{checksum}\t{serving.url}/{place}\n"
            for name, place in zip(NAMES, ["plain", "packed", "archive\tmember"], strict=True)
        ]
        (tmp_path / "pins").write_text("file\tbytes\tsha256\taddress\tmember\n" + "".join(pins))
        monkeypatch.setattr(downloads, "MIRRORS", tmp_path / "pins")
        monkeypatch.setenv("TOCSIN_DATA", str(tmp_path / "data"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield serving
        serving.shutdown()


def states(done):
    return done.status, [line.split()[0] for line in done.out.splitlines()]


def test_download_verify_and_load(tocsin, server):
    assert states(tocsin("datasets", "verify", "nsl-kdd")) == (3, ["missing"] * 3)
    assert states(tocsin("datasets", "download", "nsl-kdd")) == (0, ["fetched"] * 3)
    assert states(tocsin("datasets", "download", "all")) == (0, ["present"] * 3)
    assert states(tocsin("datasets", "verify")) == (0, ["ok"] * 3)
    assert json.loads(tocsin("datasets", "nsl-kdd", "--json").out)[0]["present"] == "full"
    assert datasets.load("nsl-kdd", "test")[1].to_list() == ["normal", "dos"]


def test_a_wrong_or_absent_download_is_not_kept(tocsin, server, tmp_path):
    (server.root / "plain").write_bytes(CONTENT + b"5,6,normal\n")
    (server.root / "packed").unlink()
    done = tocsin("datasets", "download", "nsl-kdd")
    assert states(done) == (3, ["fetched"])
    assert "does not match its checksum" in done.err
    assert "HTTP status 404" in done.err
    assert [it.name for it in (tmp_path / "data/tables/nsl-kdd").iterdir()] == NAMES[2:]


def test_a_damaged_file_is_replaced_only_on_request(tocsin, server, tmp_path):
    tocsin("datasets", "download", "nsl-kdd")
    path = tmp_path / "data/tables/nsl-kdd" / NAMES[0]
    path.write_bytes(cut := path.read_bytes()[:-4])
    assert states(tocsin("datasets", "verify")) == (3, ["damaged", "ok", "ok"])
    assert tocsin("datasets", "download", "nsl-kdd").status == 3
    assert path.read_bytes() == cut
    assert tocsin("datasets", "download", "nsl-kdd", "--force").status == 0
    assert gzip.decompress(path.read_bytes()) == CONTENT


def test_a_data_folder_serves_as_a_mirror(tocsin, server, tmp_path):
    tocsin("datasets", "download", "nsl-kdd", "--data", server.root / "copy")
    (server.root / "plain").unlink()
    assert not (tmp_path / "data").exists()
    done = tocsin("datasets", "download", "nsl-kdd", "--mirror", f"{server.url}/copy/")
    assert states(done) == (0, ["fetched"] * 3)


def test_what_has_no_stable_address_says_where_to_get_it(tocsin, server, tmp_path):
    done = tocsin("datasets", "download", "unsw-nb15")
    assert done.status == 3
    assert "research.unsw.edu.au" in done.err
    assert str(tmp_path / "data/tables/unsw-nb15") in done.err
    assert tocsin("datasets", "download", "mnist").status == 2


def test_listing(tocsin, tmp_path):
    listed = tocsin("datasets", "--data", tmp_path).out
    assert listed.count("absent") == len(datasets.DATASETS)
    details = tocsin("datasets", "list", "all", "--data", tmp_path).out
    for heading in ("Citation:", "Terms:", "Families"):
        assert details.count(heading) == len(datasets.DATASETS)
    with pytest.raises(InputError, match="tocsin datasets list cicids2017"):
        datasets.load("cicids2017", data=tmp_path)


def test_the_publishers_files_take_the_place_of_a_sample(tmp_path):
    home = tmp_path / "tables/cicids2017"
    home.mkdir(parents=True)
    for name in ["sample.csv", *(f"{day}.pcap_ISCX.csv" for day in range(8))]:
        assert datasets.presence("cicids2017", data=tmp_path) != "full"
        (home / name).write_bytes(CONTENT)
    assert datasets.presence("cicids2017", data=tmp_path) == "full"
    assert len(datasets.files("cicids2017", data=tmp_path)) == 8


def test_no_downloaded_sample_passes_for_one_of_the_publishers_files(tmp_path):
    for name, dataset in datasets.DATASETS.items():
        for file in downloads.pinned(name) if dataset.by_hand else ():
            file.path(tmp_path).parent.mkdir(parents=True, exist_ok=True)
            file.path(tmp_path).touch()
        assert not any(datasets.files(name, part, data=tmp_path) for part in dataset.full), name


@pytest.mark.parametrize(
    ("name", "part", "files"),
    [
        ("kdd99", "train", ["kddcup.data_10_percent", "kddcup.data_10_percent_corrected"]),
        ("cicids2017", None, [f"{it}/{day}.pcap_ISCX.csv" for it in "ab" for day in range(8)]),
    ],
)
def test_a_second_copy_is_refused_and_not_read_as_more_rows(tmp_path, name, part, files):
    for path in (tmp_path / "tables" / name / it for it in files):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(CONTENT)
    with pytest.raises(InputError, match="second copies"):
        datasets.load(name, part, data=tmp_path, families=False)


def test_the_default_folder_is_the_users_cache(monkeypatch):
    monkeypatch.delenv("TOCSIN_DATA", raising=False)
    assert "tocsin" in datasets.data_folder().parts


@pytest.mark.parametrize(
    ("scheme", "families"),
    [
        (
            "cic",
            {"Web Attack - Brute Force": "web", "Brute Force -XSS": "web", "DDoS-HOIC": "ddos"},
        ),
        ("cic", {"SSH-BruteForce": "brute-force", "Infiltration - Portscan": "scan"}),
        ("cic", {"DoS Hulk - Attempted": "benign", "Infilteration": "infiltration"}),
        ("darpa", {"perl_clear": "u2r", "port-scan": "probe", "ftp-write": "r2l", "pod": "dos"}),
    ],
)
def test_families(scheme, families):
    assert to_families(pl.Series(list(families)), scheme).to_list() == list(families.values())


def test_the_pins_are_those_of_the_real_files(data):
    assert {
        it.state(data) for name in ("nsl-kdd", "darpa1998") for it in downloads.pinned(name)
    } == {"ok"}
