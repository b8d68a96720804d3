"""The `noflite` command. Each subcommand imports only what it needs."""

import argparse
import csv
import gc
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from noflite import __version__
from noflite.errors import NofliteError


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    try:
        if arguments and arguments[0] == "run":  # Hydra parses the rest
            with _quick_imports():
                from noflite.harness import app

            return app.main(arguments[1:], _illustrate)
        options = _parser().parse_args(arguments)
        options.act(options)
    except (NofliteError, OSError) as error:
        print(f"noflite: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("noflite: interrupted. Finished work is kept, and the same command resumes.", file=sys.stderr)
        return 130
    return 0


@contextmanager
def _quick_imports() -> Iterator[None]:
    """Keep the garbage collector off the libraries' objects, which saves half a second and lets workers share them."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="noflite", description="The whole distribution of a treatment's effect.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    _add_fit(commands.add_parser("fit", help="learn each row's effect distribution from your own table, and check it"))
    _add_predict(commands.add_parser("predict", help="write each row's effect distribution, from a fitted model"))
    commands.add_parser("run", help="score a model on a benchmark: noflite run dataset=ihdp model=noflite out=DIR")

    report = commands.add_parser("report", help="write the scores, tables, figures and page of a folder of results")
    report.add_argument("folder", type=Path, nargs="?", default=Path("runs/default"), help="default: %(default)s")
    report.set_defaults(act=_report)

    data = commands.add_parser("data", help="list or download the benchmark data sets")
    actions = data.add_subparsers(required=True, metavar="ACTION")
    actions.add_parser("list", help="say which data sets are at hand").set_defaults(act=_data, names=None)
    fetch = actions.add_parser("fetch", help="download data sets into the data folder")
    fetch.add_argument("names", nargs="+", metavar="NAME")
    fetch.set_defaults(act=_data)
    return parser


def _add_table(command: argparse.ArgumentParser) -> None:
    command.add_argument("table", type=_path, help="a CSV, TSV, xlsx or Parquet file")
    command.add_argument(
        "--decimal", choices=[".", ","], help="the decimal mark, if numbers like 1,234 leave it in doubt"
    )


def _add_fit(command: argparse.ArgumentParser) -> None:
    _add_table(command)
    command.add_argument("--treatment", required=True, metavar="COL")
    command.add_argument("--outcome", required=True, metavar="COL")
    group = command.add_argument_group("covariates", "They must all precede the treatment.")
    choice = group.add_mutually_exclusive_group(required=True)
    choice.add_argument("--covariates", type=_names, action="extend", metavar="A,B")
    choice.add_argument("--all-covariates", action="store_true", help="every column that has no other role")
    group.add_argument("--exclude", type=_names, action="extend", default=[], metavar="C,D")
    command.add_argument("--control", metavar="LABEL", help="the control's label, unless it is 0, false, no or control")
    command.add_argument("--id", metavar="COL", help="a column to carry into the predictions")
    command.add_argument("--model", default="noflite_auto", metavar="NAME", help="default: %(default)s")
    command.add_argument("--seed", type=_seed, default=0, help="default: %(default)s")
    command.add_argument("--out", required=True, type=_path, metavar="MODEL", help="the checks go to MODEL.html")
    command.set_defaults(act=_fit)


def _add_predict(command: argparse.ArgumentParser) -> None:
    command.add_argument("model", type=_path)
    _add_table(command)
    command.add_argument("--rho", type=float, help="how the two outcomes are coupled, from -1 to 1 (default: 0)")
    command.add_argument("--cost", type=float, default=0.0, help="of treating, in the outcome's units (default: 0)")
    command.add_argument("--out", required=True, type=_path, metavar="FILE", help="a .csv or .parquet file")
    command.set_defaults(act=_predict)


def _path(text: str) -> Path:
    return Path(text).expanduser()


def _names(text: str) -> list[str]:
    names = [name for name in next(csv.reader([text], skipinitialspace=True)) if name.strip()]
    if not names:
        raise argparse.ArgumentTypeError("name at least one column")
    return names


def _seed(text: str) -> int:
    if not (text.isdecimal() and int(text) < 2**32):
        raise argparse.ArgumentTypeError("must be a whole number from 0 to 4294967295")
    return int(text)


def _fit(options: argparse.Namespace) -> None:
    with _quick_imports():
        from noflite.study.fitting import Roles, fit

    roles = Roles(options.treatment, options.outcome, options.covariates, options.exclude, options.id)
    fit(options.table, roles, options.control, options.model, options.seed, options.decimal, options.out)


def _predict(options: argparse.Namespace) -> None:
    with _quick_imports():
        from noflite.study.predicting import predict

    predict(options.model, options.table, options.rho, options.cost, options.decimal, options.out)


def _report(options: argparse.Namespace) -> None:
    from noflite.report import write_report

    write_report(options.folder)


def _illustrate(batch: Any) -> dict[str, Any]:
    from noflite.report.figures import of_batch

    return of_batch(batch)


def _data(options: argparse.Namespace) -> None:
    from noflite.harness import catalogue

    if options.names:
        catalogue.fetch(options.names)
    else:
        catalogue.show()
