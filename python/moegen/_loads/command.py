"""`moegen-load`: switches and records the expert load of a running server, and converts the engines' dumps."""

import argparse
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from moegen import _native
from moegen._errors import Error, InputError
from moegen._loads.dumps import counts_in
from moegen._loads.recording import Counts, save_counts
from moegen._loads.server import Server
from moegen._loads.sources import file_text
from moegen._text import counted

# As moe-gen's own.
BAD_INPUT, UNAVAILABLE = 2, 3


def _server(options: argparse.Namespace) -> Server:
    return Server(options.url, options.api_key, os.environ.get("SGLANG_ADMIN_API_KEY"))


def _set(options: argparse.Namespace) -> None:
    if (shortfall := _server(options).switch(options.source)) is not None:
        print(f"moegen-load: warning: {shortfall}", file=sys.stderr)
    print(f"the load is now {options.source}")


def _summary(counts: Counts) -> str:
    skews = {layer: max(each) * len(each) / sum(each) for layer, each in counts.items() if any(each)}
    if not skews:
        return "nothing is recorded"
    worst, slots = max(skews, key=skews.__getitem__), max(sum(each) for each in counts.values())
    where = f"each of {len(skews)} layers" if len(skews) > 1 else "1 layer"
    return (
        f"recorded {counted(slots, 'slot')} in {where}; max over mean is "
        f"{sum(skews.values()) / len(skews):.3f} on average, and {skews[worst]:.3f} at most, in layer {worst}"
    )


def _status(options: argparse.Namespace) -> None:
    server = _server(options)
    print("the load is", " and ".join(sorted({worker["source"] for worker in server.workers})))
    for layer, reason in sorted({(layer, reason) for worker in server.workers for layer, reason in worker["left"]}):
        print(f"layer {layer} is neither forced nor recorded: {reason}")
    print(_summary(server.counts()))


def _save(options: argparse.Namespace) -> None:
    server = _server(options)
    counts = server.counts()
    save_counts(options.file, counts, server.layers)
    print(_summary(counts))


def _reset(options: argparse.Namespace) -> None:
    _server(options).reset()
    print("the recording starts afresh")


def _convert(options: argparse.Namespace) -> None:
    _native.check_sampling_sizes(options.experts, 1)
    if not options.dump.is_file():
        raise InputError(f"there is no file {options.dump}")
    if options.output.exists() and options.output.samefile(options.dump):
        raise InputError(f"the output would replace {options.dump}")
    if (counts := counts_in(options.dump, options.experts)) is None:
        raise InputError(f"{options.dump} is no .pt, .npy or .npz file, and has no routed_experts; use it as it is")
    text = file_text([[int(count) if count.is_integer() else count for count in layer] for layer in counts.tolist()])
    _native.Source.of_json(str(options.dump), text, options.experts)  # refuses one that has no load
    _native.write_file(str(options.output), text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("moegen-load", description=(__doc__ or "").partition(": ")[2].capitalize())
    commands = parser.add_subparsers(required=True)
    for run, summary, operand in (
        (_set, "force a load, or go back to real", "source"),
        (_save, "save the recorded load, as a source", "file"),
        (_reset, "start the recording afresh", None),
        (_status, "say which load is in force, and what is recorded", None),
    ):
        command = commands.add_parser(run.__name__.lstrip("_"), help=summary, description=summary)
        command.add_argument("url", help="the server's, such as http://localhost:8000")
        if operand is not None:
            command.add_argument(operand)
        key = os.environ.get("MOEGEN_API_KEY")
        command.add_argument("--api-key", default=key, help="the server's, if it has one (default: $MOEGEN_API_KEY)")
        command.set_defaults(run=run)
    convert = commands.add_parser("convert", help="make JSON of a .pt, .npy or .npz dump, or of vLLM's responses")
    convert.add_argument("dump", type=Path)
    convert.add_argument("--experts", type=int, required=True, help="how many routed experts a layer has")
    convert.add_argument("-o", "--output", type=Path, required=True)
    convert.set_defaults(run=_convert)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    try:
        options.run(options)
    except Error as error:
        print(f"moegen-load: {error}", file=sys.stderr)
        return BAD_INPUT if isinstance(error, InputError) else UNAVAILABLE
    return 0


if __name__ == "__main__":
    sys.exit(main())
