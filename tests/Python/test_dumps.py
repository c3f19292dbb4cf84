"""The engines' dumps as sources, and `moegen-load convert`."""

import base64
import io
import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch

import moegen
from moegen._loads import dumps
from moegen._loads.command import main
from moegen._loads.sources import REAL, loads_of, open_source

# A dense layer and two routed ones, as four tokens' ids and as their counts.
IDS = np.array([[[0, 0], [0, 1], [3, 1]], [[0, 0], [0, 2], [1, 3]], [[0, 0], [1, 0], [1, 2]], [[0, 0], [3, 0], [0, 1]]])
COUNTS = [[0, 0, 0, 0], [4, 2, 1, 1], [1, 4, 1, 2]]
STEPS = torch.tensor([COUNTS, COUNTS, COUNTS], dtype=torch.int32) * torch.tensor([2, 1, 0])[:, None, None]


def npy(array, **options):
    np.save(file := io.BytesIO(), array, **options)
    return file.getvalue()


def npz(*arrays, **named):
    np.savez_compressed(file := io.BytesIO(), *arrays, **named)
    return file.getvalue()


def pt(value, **options):
    torch.save(value, file := io.BytesIO(), **options)
    return file.getvalue()


def zipped(name, stored):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr(name, stored)
    return file.getvalue()


def response(stored):
    return json.dumps({"choices": [{"text": "é", "routed_experts": base64.b64encode(stored).decode()}]})


def shares(path):
    return [None if load.mode == REAL else load.shares for load in loads_of(open_source(path, 4), 3, [1, 2])]


GOOD = {
    "steps.pt": pt({"rank": 0, "logical_count": STEPS, "average_utilization_rate_over_window": None}),
    "summed.pt": pt({"logical_count": torch.tensor(COUNTS).float()}),
    "ids.pt": pt(torch.tensor(IDS)),
    "ids.npy": npy(IDS.astype(np.uint8)),
    "wide-ids": npy(np.asfortranarray(IDS.astype(">u2"))),
    "padded.npy": npy(np.concatenate([IDS, np.full((1, 3, 2), -1), np.zeros((2, 3, 2), int)])),
    "routed-only.npy": npy(IDS[:, 1:]),
    "counts.npy": npy(np.array(COUNTS)),
    "requests.npz": npz(IDS[:1], IDS[1:]),
    "named.npz": npz(routed_experts=IDS, token_ids=np.arange(4)),
    "response.json": response(npy(IDS)).encode("utf-16"),
    "responses.jsonl": f"{response(npy(IDS[:3]))}\r\n{response(npy(IDS[3:]))}\n".encode("utf-8-sig"),
    "many-steps.json": json.dumps({"logical_count": [COUNTS] * 180_000}).encode(),
    "lists.json": json.dumps({"routed_experts": IDS.tolist()}).encode(),
}


@pytest.mark.parametrize("name", GOOD)
def test_a_dump_gives_its_shares_as_it_is_and_converted(name, tmp_path):
    (path := tmp_path / name).write_bytes(GOOD[name])
    assert main(["convert", str(path), "--experts", "4", "-o", str(tmp_path / "out.json")]) == 0
    assert shares(str(path)) == shares(tmp_path / "out.json") == [None, *(np.array(COUNTS[1:]) / 8).tolist()]


def test_one_id_a_row_counts_expert_0_but_not_a_layer_of_zeros(tmp_path):
    (path := tmp_path / "ids.npy").write_bytes(npy(IDS[:, :, :1]))
    assert dumps.counts_in(path, 4).tolist() == [[0, 0, 0, 0], [2, 1, 0, 1], [1, 2, 0, 1]]


BAD = {
    "records.pt": (pt({"records": []}), "record of each pass or token"),
    "weights.pt": (pt({"weight": torch.ones(2)}), "neither a tensor, nor a dict"),
    "narrow.pt": (
        pt({"logical_count": STEPS[..., :2]}),
        r"is \[3, 3, 2\] of int64, and must be counts as \[layers, 4\]",
    ),
    "negative.pt": (pt(-STEPS), "layer 1: expert 0 must be a finite number, 0 or more, not -8"),
    "nan.npy": (npy(np.full((1, 4), np.nan)), "not nan"),
    "repeated.pt": (pt(torch.ones(4).expand(10**9, 3, 4)), "more than the limit"),
    "deep.pt": (pt(torch.ones(5000, 4)), "5000 layers are more than the limit"),
    "old.pt": (pt(torch.tensor(COUNTS), _use_new_zipfile_serialization=False), "bare pickle"),
    "sparse.pt": (pt(torch.ones(3, 4).to_sparse()), "must be a dense one"),
    "cut.pt": (GOOD["steps.pt"][:-40], "cannot be read"),
    "cut.npy": (GOOD["ids.npy"][:-4], "cannot be read"),
    "empty.npy": (b"", "does not start as a .npy file does"),
    "text.npy": (npy(np.array(["a"])), "must hold plain numbers"),
    "other-model.npy": (npy(IDS + 1), "it has the id 4, and the router has 4 experts"),
    "zeros.npy": (npy(IDS * 0), "every expert has 0"),
    "mixed.npz": (npz(IDS, IDS[:, 1:]), "2 layers, and another 3"),
    "book.xlsx": (zipped("xl/workbook.xml", ""), "such as a workbook"),
    "sglang.json": (response(IDS.astype(np.int32).tobytes()).encode(), "has no shape"),
    "off.json": (b'{"choices": [{"routed_experts": null}]}', "--enable-return-routed-experts"),
    "cut.json": (response(npy(IDS)).encode()[:-9], "routed_experts cannot be read"),
}


@pytest.mark.parametrize("name", BAD)
def test_a_bad_dump_is_refused_by_its_cause(name, tmp_path):
    stored, cause = BAD[name]
    (path := tmp_path / name).write_bytes(stored)
    with pytest.raises(moegen.InputError, match=f"{name}: .*{cause}"):
        shares(path)
    assert main(["convert", str(path), "--experts", "4", "-o", str(tmp_path / "out.json")]) == 2
    assert not (tmp_path / "out.json").exists()


def test_no_code_from_a_file_is_run(tmp_path):
    class Touch:
        def __reduce__(self):
            return Path.touch, (tmp_path / "touched",)

    for stored in (
        pt({"logical_count": Touch()}),
        pickle.dumps(Touch(), 2),
        npy(np.array([Touch()]), allow_pickle=True),
    ):
        (path := tmp_path / "dump").write_bytes(stored)
        with pytest.raises(moegen.InputError, match=r"could run code|Python objects"):
            shares(path)
    assert not (tmp_path / "touched").exists()


def test_a_dump_past_the_limit_is_refused_before_it_is_unpacked(tmp_path, monkeypatch):
    monkeypatch.setattr(dumps, "MOST_BYTES", 10_000)
    for stored in (npy(np.ones((1000, 3, 4))), npz(np.ones((1000, 3, 4)))):
        (path := tmp_path / "dump").write_bytes(stored)
        with pytest.raises(moegen.InputError, match="96128 bytes, which is more than the limit of 10000"):
            shares(path)


def test_converting_never_replaces_the_dump(tmp_path):
    (path := tmp_path / "ids.npy").write_bytes(GOOD["ids.npy"])
    assert main(["convert", str(path), "--experts", "4", "-o", f"{tmp_path}/./ids.npy"]) == 2
    assert path.read_bytes() == GOOD["ids.npy"]
