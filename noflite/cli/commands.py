"""The `noflite` command. Each subcommand imports only what it needs."""

import argparse
import csv
import gc
import io
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from noflite import __version__
from noflite.errors import InputError, NofliteError


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and give its exit status. A cause outside the code is reported in one line."""
    arguments = sys.argv[1:] if arguments is None else arguments
    is_run = bool(arguments) and arguments[0] == "run"
    if isinstance(sys.stdout, io.TextIOWrapper):  # a column's name may hold letters that the terminal lacks
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        if is_run:  # Hydra parses the rest
            with _quick_imports():
                from noflite.harness import app

            return app.main(arguments[1:], _illustrate)
        options = _parser().parse_args(arguments)
        options.act(options)
        sys.stdout.flush()
    except (NofliteError, OSError) as error:
        print(f"noflite: {error}", file=sys.stderr)
        return 1
    except MemoryError:
        print("noflite: there isn't enough memory for this.", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        resuming = " Finished work is kept, and the same command resumes." if is_run else ""
        print(f"noflite: interrupted.{resuming}", file=sys.stderr)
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
    command.add_argument("table", type=_path, help="a CSV, TSV, Excel, Parquet, Stata, SPSS or SAS file")
    command.add_argument(
        "--decimal", choices=[".", ","], help="the decimal mark, if numbers like 1,234 leave it in doubt"
    )


def _add_output(command: argparse.ArgumentParser, metavar: str, meaning: str) -> None:
    command.add_argument("--n-jobs", type=_n_jobs, metavar="N", help="the most processes to use (default: one a core)")
    command.add_argument("--force", action="store_true", help="replace a file that isn't an earlier output")
    command.add_argument("--out", required=True, type=_path, metavar=metavar, help=meaning)


def _add_fit(command: argparse.ArgumentParser) -> None:
    _add_table(command)
    command.add_argument("--treatment", required=True, metavar="COL")
    command.add_argument("--outcome", required=True, metavar="COL")
    group = command.add_argument_group("covariates", "They must all precede the treatment.")
    choice = group.add_mutually_exclusive_group(required=True)
    choice.add_argument("--covariates", type=_names, action="extend", metavar="A,B")
    choice.add_argument("--all-covariates", action="store_true", help="every column that has no other role")
    group.add_argument("--exclude", type=_names, action="extend", default=[], metavar="C,D")
    group.add_argument(
        "--categorical", type=_names, action="extend", default=[], metavar="A,B", help="read these as labels, exactly"
    )
    command.add_argument("--control", metavar="LABEL", help="the control's label, unless it is 0, false, no or control")
    command.add_argument("--id", metavar="COL", help="a column to carry into the predictions; repeats are clusters")
    design = command.add_argument_group("design", "--all-covariates leaves these columns out.")
    design.add_argument("--weight", metavar="COL", help="sampling weights, in any scale")
    design.add_argument("--cluster", metavar="COL", help="what groups rows that aren't independent, such as a school")
    design.add_argument(
        "--propensity", type=_number_or_name, metavar="COL|NUMBER", help="the chance of being treated, if it is known"
    )
    command.add_argument("--model", default="noflite_auto", metavar="NAME", help="default: %(default)s")
    command.add_argument("--seed", type=_seed, default=0, help="default: %(default)s")
    command.add_argument("--device", choices=["auto", "cpu", "cuda"], default="auto", help="default: auto, the CPU")
    _add_output(command, "MODEL", "the checks go to MODEL.html")
    command.set_defaults(act=_fit)


def _add_predict(command: argparse.ArgumentParser) -> None:
    command.add_argument("model", type=_path)
    _add_table(command)
    command.add_argument("--rho", type=float, help="how the two outcomes are coupled, from -1 to 1 (default: 0)")
    command.add_argument("--cost", type=float, default=0.0, help="of treating, in the outcome's units (default: 0)")
    _add_output(command, "FILE", "a .csv or .parquet file")
    command.set_defaults(act=_predict)


def _path(text: str) -> Path:
    return Path(os.path.expanduser(text))  # noqa: PTH111 - pathlib fails on a name such as ~$book.xlsx


def _names(text: str) -> list[str]:
    names = [name for name in next(csv.reader([text], skipinitialspace=True)) if name.strip()]
    if not names:
        raise argparse.ArgumentTypeError("name at least one column")
    return names


def _number_or_name(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def _seed(text: str) -> int:
    if not (text.isdecimal() and int(text) < 2**32):
        raise argparse.ArgumentTypeError("must be a whole number from 0 to 4294967295")
    return int(text)


def _n_jobs(text: str) -> int:
    if not (text.removeprefix("-").isdecimal() and int(text)):
        raise argparse.ArgumentTypeError("must be a whole number other than 0")
    return int(text)


def _fit(options: argparse.Namespace) -> None:
    """Print what was read before PyTorch is imported, so that a wrong column costs little time."""
    with _quick_imports():
        from noflite.analysis.description import describe, for_terminal
        from noflite.cli.outputs import check_fit_outputs
        from noflite.io.schema import MODELS
        from noflite.io.tables.study import Roles, read_study

    if options.model not in MODELS:
        raise InputError(f"--model must be one that can be saved ({', '.join(MODELS)}), not {options.model!r}.")
    page = check_fit_outputs(options.out, options.table, force=options.force)
    roles = Roles(
        treatment=options.treatment,
        outcome=options.outcome,
        covariates=options.covariates,
        excluded=options.exclude,
        id=options.id,
        categorical=options.categorical,
        control=options.control,
        weight=options.weight,
        cluster=options.cluster,
        propensity=options.propensity,
    )
    data = read_study(options.table, roles, options.decimal)
    print(for_terminal(describe(data)), flush=True)

    with _quick_imports():
        from noflite.cli.fitting import fit

    settings = {"random_state": options.seed, "device": options.device, "n_jobs": options.n_jobs}
    fit(data, options.model, settings, options.out, page)


def _predict(options: argparse.Namespace) -> None:
    with _quick_imports():
        from noflite.cli.predicting import predict

    settings = {name: getattr(options, name) for name in ("rho", "cost", "decimal", "n_jobs", "force")}
    predict(options.model, options.table, options.out, **settings)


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
