"""What is known of each public data set."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class DataSet:
    title: str
    folder: str  # inside the data folder
    citation: str
    terms: str  # a summary; the publisher's page has the last word
    home: str
    families: str  # one of families.SCHEMES
    parts: Mapping[str, str]  # each part's files, as a pattern inside the folder
    full: Mapping[str, int]  # the parts that make up the whole, and how many files each has
    by_hand: str = ""  # what to fetch from `home`, where no mirror holds the whole

    @property
    def comes_split(self) -> bool:
        """Whether the publisher has a file for training and one for testing."""
        return "train" in self.parts


_CIC = "https://www.unb.ca/cic/datasets"
_CIC_TERMS = "May be used and redistributed with a citation."
_CC_BY = "Creative Commons Attribution 4.0."
_UNSTATED = "We know of no stated licence. Cite it, and see the publisher's page."
_CIC_PAPER = (
    "Sharafaldin, Lashkari and Ghorbani. Toward generating a new intrusion detection dataset and "
    "intrusion traffic characterization. ICISSP 2018."
)
_CORRECTED_HOME = "https://intrusion-detection.distrinet-research.be/CNS2022/"
_CORRECTED_PAPER = (
    "Liu, Engelen, Lynar, Essam and Joosen. Error prevalence in NIDS datasets: a case study on "
    "CIC-IDS-2017 and CSE-CIC-IDS-2018. IEEE CNS 2022."
)

DATASETS = {
    "nsl-kdd": DataSet(
        "NSL-KDD",
        "tables/nsl-kdd",
        "Tavallaee, Bagheri, Lu and Ghorbani. A detailed analysis of the KDD CUP 99 data set. "
        "IEEE CISDA 2009.",
        _CIC_TERMS,
        f"{_CIC}/nsl.html",
        "kdd",
        parts={
            "train": "KDDTrain+.txt*",
            "test": "KDDTest+.txt*",
            "train-20": "KDDTrain+_20Percent.txt*",
            "test-21": "KDDTest-21.txt*",
        },
        full={"train": 1, "test": 1},
    ),
    "kdd99": DataSet(
        "KDD Cup 99",
        "tables/kdd99",
        "Stolfo, Fan, Lee, Prodromidis and Chan. KDD Cup 1999 Data. UCI Machine Learning "
        "Repository, 1999. doi:10.24432/C51C7N",
        _CC_BY,
        "https://kdd.ics.uci.edu/databases/kddcup99/kddcup99.html",
        "kdd",
        parts={"train": "kddcup.data_10_percent*", "test": "corrected*"},
        full={"train": 1, "test": 1},
    ),
    "darpa1998": DataSet(
        "DARPA 1998",
        "tables/darpa1998",
        "Lippmann et al. Evaluating intrusion detection systems: the 1998 DARPA off-line "
        "intrusion detection evaluation. DISCEX 2000.",
        _UNSTATED,
        "https://www.ll.mit.edu/r-d/datasets/1998-darpa-intrusion-detection-evaluation-dataset",
        "darpa",
        parts={
            "captures": "week*/*/*tcpdump",
            "lists": "week*/*/tcpdump.list*",
            "sample-capture": "sample/*.tcpdump*",
            "sample-list": "sample/tcpdump.list*",
        },
        full={"captures": 35, "lists": 35},
        by_hand="the seven training weeks, unpacked so that each day has a folder such as "
        "week1/monday, holding its capture (outside.tcpdump) and its tcpdump.list",
    ),
    "iscx2012": DataSet(
        "ISCX2012",
        "tables/iscx2012",
        "Shiravi, Shiravi, Tavallaee and Ghorbani. Toward developing a systematic approach to "
        "generate benchmark datasets for intrusion detection. Computers & Security 31(3), 2012.",
        _CIC_TERMS,
        f"{_CIC}/ids.html",
        "iscx",
        parts={"full": "**/Testbed*.xml*"},
        full={"full": 12},
        by_hand="the twelve Testbed*Flows.xml files of labelled flows",
    ),
    "cicids2017": DataSet(
        "CICIDS2017",
        "tables/cicids2017",
        _CIC_PAPER,
        _CIC_TERMS,
        f"{_CIC}/ids-2017.html",
        "cic",
        parts={"full": "**/*.pcap_ISCX.csv*"},
        full={"full": 8},
        by_hand="the eight *.pcap_ISCX.csv files of MachineLearningCSV.zip",
    ),
    "cicids2017-improved": DataSet(
        "CICIDS2017, corrected",
        "tables/cicids2017-improved",
        _CORRECTED_PAPER,
        _UNSTATED,
        _CORRECTED_HOME,
        "cic",
        parts={"full": "**/*day.csv*"},
        full={"full": 5},
        by_hand="the five files of CICIDS2017_improved.zip",
    ),
    "cicids2018": DataSet(
        "CSE-CIC-IDS2018",
        "tables/cicids2018",
        _CIC_PAPER,
        "May be used and redistributed with a citation and a link to its AWS Open Data page.",
        f"{_CIC}/ids-2018.html",
        "cic",
        parts={"full": "**/*_TrafficForML_CICFlowMeter.csv*"},
        full={"full": 10},
        by_hand="the ten *_TrafficForML_CICFlowMeter.csv files",
    ),
    "cicids2018-improved": DataSet(
        "CSE-CIC-IDS2018, corrected",
        "tables/cicids2018-improved",
        _CORRECTED_PAPER,
        _UNSTATED,
        _CORRECTED_HOME,
        "cic",
        parts={"full": "**/*-2018.csv*"},
        full={"full": 10},
        by_hand="the ten files of CSECICIDS2018_improved.zip",
    ),
    "unsw-nb15": DataSet(
        "UNSW-NB15",
        "tables/unsw-nb15",
        "Moustafa and Slay. UNSW-NB15: a comprehensive data set for network intrusion detection "
        "systems. MilCIS 2015.",
        "Free for academic research, with a citation; commercial use needs the authors' consent.",
        "https://research.unsw.edu.au/projects/unsw-nb15-dataset",
        "unsw",
        parts={"train": "UNSW_NB15_training-set.csv*", "test": "UNSW_NB15_testing-set.csv*"},
        full={"train": 1, "test": 1},
        by_hand="UNSW_NB15_training-set.csv (175,341 rows) and UNSW_NB15_testing-set.csv (82,332 "
        "rows); count the rows, as many copies swap the names",
    ),
    "iot23": DataSet(
        "IoT-23",
        "networks/iot23",
        "Garcia, Parmisano and Erquiaga. IoT-23: a labeled dataset with malicious and benign IoT "
        "network traffic. Zenodo, 2020. doi:10.5281/zenodo.4743746",
        _CC_BY,
        "https://mcfp.felk.cvut.cz/publicDatasets/IoT-23-Dataset/",
        "iot23",
        parts={"full": "**/conn.log.labeled*"},
        full={"full": 23},
        by_hand="the scenario folders of iot_23_datasets_small.tar.gz",
    ),
    "ctu13": DataSet(
        "CTU-13",
        "networks/ctu13",
        "Garcia, Grill, Stiborek and Zunino. An empirical comparison of botnet detection methods. "
        "Computers & Security 45, 2014.",
        "May be used with a reference to the project and its authors.",
        "https://www.stratosphereips.org/datasets-ctu13",
        "ctu13",
        parts={"full": "**/capture*.binetflow*"},
        full={"full": 13},
        by_hand="the thirteen .binetflow files of CTU-13-Dataset.tar.bz2 (unpack only those: the "
        "archive also holds the malware itself)",
    ),
}
