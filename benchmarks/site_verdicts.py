"""Each labelled network, left out of training, after 20 verdicts given through the command line."""

import contextlib
import io
import statistics
import tempfile
import time
from pathlib import Path

import corpus
import polars as pl
from common import run_parts
from day_one import SEEDS, mean, percent, rates

from tocsin.cli import main
from tocsin.demo import generate_office
from tocsin.flows import FLOW_SCHEMA, write_flows
from tocsin.site import Review, Site
from tocsin.text import markdown_table

VERDICTS, BATCH = 20, 10


def tocsin(*arguments):
    with (
        contextlib.redirect_stdout(io.StringIO()),
        contextlib.redirect_stderr(io.StringIO()) as err,
    ):
        try:
            main([str(it) for it in arguments])
        except SystemExit as end:
            if end.code:
                raise RuntimeError(err.getvalue()) from None


def write_logs(folder, name, parts):
    """Write each part without its labels, and return the labels by input and row."""
    truth = []
    for number, flows in enumerate(parts):
        path = folder / f"{name}-{number}.parquet"
        write_flows(flows.select(*FLOW_SCHEMA).with_columns(label=pl.lit(None, pl.String)), path)
        truth.append(
            flows.select("label", "given", input=pl.lit(str(path)), row=pl.int_range(pl.len()))
        )
    return pl.concat(truth)


def trial(model, asked_from, scored_on):
    """Returns the scored flows, and how many questions were about unlabelled flows."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        site, sheet, scores = folder / "site", folder / "sheet.csv", folder / "scores.parquet"
        model.save(folder / "model")
        truth = write_logs(folder, "asked", asked_from)
        tocsin("detect", *truth["input"].unique(), "--model", folder / "model", "--site", site)
        given = unanswered = 0
        for _ in range(40):
            # An unlabelled flow gets no answer, so ask for more and take the first that have one.
            n = 10 * BATCH if unanswered > BATCH else BATCH
            tocsin("review", "--site", site, "--export", sheet, "-n", n)
            questions = pl.read_csv(sheet, columns=["id", "input", "row"])
            if questions.is_empty():
                break
            answers = questions.join(truth, ["input", "row"], maintain_order="left")
            answers = answers.filter(pl.col("label").cum_count() <= min(BATCH, VERDICTS - given))
            unanswered += answers["label"].null_count()
            given += answers["label"].count()
            verdict = pl.when(pl.col("label") != "benign").then(pl.lit("attack")).otherwise("label")
            answers.select("id", verdict=verdict).write_csv(sheet)
            tocsin("review", "--site", site, "--import", sheet)
            sheet.unlink()
            if given == VERDICTS:
                break
        if scored_on is not asked_from:
            truth = write_logs(folder, "scored", scored_on)
        tocsin("detect", *truth["input"].unique(), "--site", site, "--scores", scores)
        return pl.read_parquet(scores).join(truth, ["input", "row"]), unanswered


def networks():
    table = {}
    for network in corpus.NETWORKS:
        logs = [corpus.flows_of(path) for path in corpus.logs_of(network)]
        early = pl.col("end") < (pl.min("end") + pl.max("end")) / 2
        halves = [[it.filter(half) for it in logs] for half in (early, ~early)]
        results = []
        for seed in SEEDS:
            model = corpus.build({network}, seed)
            (whole, unanswered), (later, _) = trial(model, logs, logs), trial(model, *halves)
            results.append(
                (
                    *rates(whole, "label"),
                    rates(whole, "given")[1],
                    *rates(later, "label"),
                    unanswered,
                )
            )
        table[network] = [mean(column) for column in zip(*results, strict=True)]
    header = ("Network", "Attack flows flagged", "Benign flagged", "Benign, labels as given")
    header += ("Second half: attack", "Second half: benign", "Questions with no label")
    rows = [(name, *map(percent, row[:-1]), f"{row[-1]:.0f}") for name, row in table.items()]
    print(markdown_table(header, rows))
    for title, column in (("Whole logs", 0), ("Second half", 3)):
        # The other IoT-23 logs have 22 attack flows, too few for a rate.
        found = mean(row[column] for name, row in table.items() if name != "iot23-others")
        wrongly = [row[column + 1] for row in table.values() if row[column + 1] is not None]
        print(
            f"{title}: {found:.2%} of attack flows on average; "
            f"benign flagged, median {statistics.median(wrongly):.2%} and worst {max(wrongly):.2%}"
        )


def latency():
    flows = generate_office(hosts=30)[0].head(100_000)
    with tempfile.TemporaryDirectory() as folder:
        write_flows(flows, Path(folder, "log.parquet"))
        tocsin("detect", Path(folder, "log.parquet"), "--site", Path(folder, "site"))
        with Site(Path(folder, "site")) as site:
            review, seconds = Review(site), []
            questions = review.questions(BATCH)
            for _ in range(11):
                for id, row in questions.select("id", "row").iter_rows():
                    review.answer(id, "benign" if flows["label"][row] == "benign" else "attack")
                started = time.perf_counter()
                review.learn()
                questions = review.questions(BATCH)
                seconds.append(time.perf_counter() - started)
    print(
        f"Retraining and choosing {BATCH} questions with {len(flows):,} flows: median "
        f"{statistics.median(seconds[1:]):.2f} s, slowest {max(seconds[1:]):.2f} s, "
        f"first {seconds[0]:.2f} s"
    )


if __name__ == "__main__":
    run_parts(latency, networks)
