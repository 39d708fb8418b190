"""Accuracy and fitting time beside Weka's, from KDDTrain+_20Percent.arff to KDDTest+.arff.

    python benchmarks/classifiers_weka.py [--jar /usr/share/java/weka.jar] [--no-weka]

Weka's time is the one that it reports for building the model, without starting Java or reading
the file. Ours is that of `fit`, once its kernels are compiled.
"""

import argparse
import gzip
import re
import subprocess
import tempfile
from pathlib import Path

from common import DATA, fastest, print_header, print_row

from tocsin import read_table
from tocsin.learn import C45, AdaptiveNBTree, BoostedNB, NaiveBayes

FOLDER = DATA / "tables/nsl-kdd"
FILES = [FOLDER / "KDDTrain+_20Percent.arff.gz", FOLDER / "KDDTest+.arff.gz"]
PAIRS = [
    (NaiveBayes(), "bayes.NaiveBayes"),
    (C45(), "trees.J48"),
    (AdaptiveNBTree(), "trees.NBTree"),
    # Ten rounds are Weka's default.
    (BoostedNB(10, random_state=0), "meta.AdaBoostM1 -W weka.classifiers.bayes.NaiveBayes"),
]


def weka(jar, classifier):
    with tempfile.TemporaryDirectory() as folder:
        train, test = (Path(folder, file.stem) for file in FILES)
        for plain, file in zip((train, test), FILES, strict=True):
            plain.write_bytes(gzip.decompress(file.read_bytes()))
        command = ["java", "-Xmx4g", "-cp", jar, *f"weka.classifiers.{classifier}".split()]
        report = subprocess.check_output([*command, "-t", train, "-T", test], text=True)
    accuracy = re.findall(r"Correctly Classified Instances\s+\d+\s+([\d.]+)", report)[-1]
    return float(accuracy), float(re.search(r"build model: ([\d.]+)", report)[1])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--jar", default="/usr/share/java/weka.jar")
    parser.add_argument("--no-weka", action="store_true")
    arguments = parser.parse_args()
    (X, y), test = map(read_table, FILES)
    print_header("Tocsin", "Accuracy", "Fit", "Weka", "Accuracy", "Fit", "Times faster")
    for model, peer in PAIRS:
        model.fit(X[:2000], y[:2000])  # loads the compiled kernels
        seconds = fastest(model.fit, X, y).wall
        cells = [f"`{type(model).__name__}`", f"{model.score(*test):.2%}", f"{seconds:.2f} s"]
        if not arguments.no_weka:
            accuracy, theirs = weka(arguments.jar, peer)
            name = peer.split()[0].split(".")[1]
            cells += [name, f"{accuracy:.2f}%", f"{theirs:.2f} s", f"{theirs / seconds:.0f}"]
        print_row(*cells)


if __name__ == "__main__":
    main()
