"""Writes the tables and any plot beside a results file, and prints the summary. Needs no GPU."""

import argparse
import pkgutil
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

import bench
from bench.harness.report import publish
from bench.harness.results import load
from bench.harness.suite import Suite


def suite_named(name: str) -> Suite:
    is_module = any(module.name == name for module in pkgutil.iter_modules(bench.__path__))
    suite = getattr(import_module(f"bench.{name}"), "SUITE", None) if is_module else None
    if not isinstance(suite, Suite):
        raise ValueError(f"there is no suite '{name}'")
    return suite


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python3 -m bench.report", description=__doc__)
    parser.add_argument("results", type=Path, help="the JSON file of a run")
    path = parser.parse_args(argv).results
    try:
        results = load(path)
        suite = suite_named(results["suite"])
    except KeyError as error:
        parser.error(f"{path}: {error} is missing")
    except (OSError, ValueError) as error:
        parser.error(f"{path}: {error}")
    publish(suite, results, path)


if __name__ == "__main__":
    main()
