"""The `noflite` command. Each subcommand imports only what it needs."""

import argparse
import gc
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from noflite import __version__
from noflite.errors import NofliteError


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    try:
        if arguments and arguments[0] == "run":  # Hydra parses the rest
            with _quick_imports():
                from noflite.harness import app

            return app.main(arguments[1:])
        options = _parser().parse_args(arguments)
        options.act(options)
    except NofliteError as error:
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
    commands.add_parser("run", help="score a model on a benchmark: noflite run dataset=ihdp model=noflite out=DIR")

    report = commands.add_parser("report", help="write the scores, tables and figures of a folder of results")
    report.add_argument("folder", type=Path, nargs="?", default=Path("runs/default"), help="default: %(default)s")
    report.set_defaults(act=_report)

    data = commands.add_parser("data", help="list or download the benchmark data sets")
    actions = data.add_subparsers(required=True, metavar="ACTION")
    actions.add_parser("list", help="say which data sets are at hand").set_defaults(act=_data, names=None)
    fetch = actions.add_parser("fetch", help="download data sets into the data folder")
    fetch.add_argument("names", nargs="+", metavar="NAME")
    fetch.set_defaults(act=_data)
    return parser


def _report(options: argparse.Namespace) -> None:
    from noflite.report import write_report

    write_report(options.folder)


def _data(options: argparse.Namespace) -> None:
    from noflite.harness import catalogue

    if options.names:
        catalogue.fetch(options.names)
    else:
        catalogue.show()
