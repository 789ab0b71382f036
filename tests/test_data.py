"""Data as people save it: the clean file's arrays, or a message."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pandas
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import runner
from runner.inputs.data import read_data
from samplers import InputError
from samplers.scope import Data
from tests.answers import PUMPS, assert_mean
from tests.conftest import mcmc, write_model


def read(text, name, file="data.csv"):
    Path(file).write_bytes(text if isinstance(text, bytes) else text.encode())
    return Data(read_data(file))[name]


@settings(max_examples=200, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    values=st.lists(st.floats(-1e9, 1e9), min_size=1, max_size=6),
    style=st.sampled_from(
        [(",", "."), (";", "."), (";", ","), ("\t", "."), ("\t", ","), (",", ",")]
    ),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    above=st.sampled_from([[], [""], ["Pump data, 1987"], ["Pumps{d}", "{d}"]]),
    header=st.sampled_from([("n", "run_time"), ("N", "Run Time"), (" n ", "RUN-TIME ")]),
    mark=st.sampled_from(["", "\ufeff"]),
    gap=st.booleans(),
)
def test_any_saved_form_gives_the_same_numbers(values, style, ending, above, header, mark, gap):
    (delimiter, point), values = style, [0.25, *values]
    quote = '"' * (delimiter == point)
    rows = [
        f"{n}{delimiter}{quote}{repr(value).replace('.', point)}{quote}"
        for n, value in enumerate(values)
    ]
    lines = [
        *(line.format(d=delimiter) for line in above),
        delimiter.join(header),
        rows[0],
        *[""] * gap,
        *rows[1:],
        "",
    ]
    text = mark + ending.join(lines)
    assert read(text, "run_time").tolist() == values
    assert read(text, "n").tolist() == list(range(len(values)))
    assert read(text, "n").dtype.kind == "i"


def test_every_format_gives_the_same_arrays():
    frame, plain = (
        pandas.DataFrame(PUMPS),
        {name: values.tolist() for name, values in PUMPS.items()},
    )
    frame.to_csv("indexed.csv")
    frame.to_excel("d.xlsx", index=False, startrow=2)
    frame.to_parquet("d.parquet")
    frame.to_json("records.json", orient="records")
    np.savez("d.npz", **PUMPS)
    with zipfile.ZipFile("d.json.zip", "w") as archive:
        archive.writestr("d.json", json.dumps(plain))
    for source in (
        "indexed.csv",
        "d.xlsx",
        "d.parquet",
        "records.json",
        "d.npz",
        "d.json.zip",
        frame,
        plain,
    ):
        for name, values in PUMPS.items():
            np.testing.assert_array_equal(Data(read_data(source))[name], values, strict=True)


def test_one_column_with_decimal_commas():
    assert read("y\n9,172\n9,35\n", "y").tolist() == [9.172, 9.35]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,y\n1,2\n3,\n", "no value in row 3"),
        ("x,y\n1,2\n3,NA\n", "no value in row 3"),
        ("y\n1\n\n2\n", "no value in row 3"),
        ("x,y\n1,2\n3,4 kg\n", "'4 kg' in row 3"),
        ('x,y\n1,"1,234"\n3,"2,500"\n', "thousands"),
        ("x;y\n0,5;1.234\n", "thousands"),
        ("x,y\n1,2\n3,4,5\n", "Row 3"),
        ("y,y\n1,2\n", "2 columns"),
        ("1,2\n3,4\n", "no header"),
        ("x,y\na,2\nb,3\nTotal,5\n", "not data"),
        ("x,y\n1,2\n".encode("utf-16"), "UTF-8"),
        ("", "no rows"),
    ],
)
def test_what_is_doubtful_gets_a_message(text, message):
    with pytest.raises(InputError, match=message):
        read(text, "y")


def test_a_gap_matters_only_in_a_column_that_is_used():
    assert read("x,y\n1,\n3,4\n", "x").tolist() == [1, 3]
    with pytest.raises(InputError, match="no value at item 2"):
        read('{"y": [1, null]}', "y", "data.json")


def test_text_becomes_codes_with_coords_or_is_refused(sample):
    Path("data.csv").write_text("Site,y\nwest,5\neast,1\nwest,7\n")
    text = 'parameters = {"m": Real(shape=%s)}\n'
    text += "def log_density(m, site, y): return -0.5 * np.sum((y - m[site])**2)\n"
    with pytest.raises(InputError, match="'site' holds text"):
        sample(write_model(text % 2), "data.csv")
    model = write_model(text % '"site_labels"' + 'def predict(m, site): return {"y": m[site]}')
    assert_mean(sample(model, "data.csv", out="run").posterior.m.sel(site=["west", "east"]), [6, 1])
    Path("new.csv").write_text("site\nwest\n")
    assert_mean(runner.predict("run", "new.csv").predictions.y, 6)


def test_options_from_a_file():
    Path("run.toml").write_text('\ufeffchains = 3\nmax-draws = 20\ninline = true\nout = "here"\n')
    assert (
        len(
            mcmc(
                "run", "example:mixture", "--config", "run.toml", "--chains", 2, "--json", code=3
            ).json["chains"]
        )
        == 2
    )
    assert runner.load("here").posterior.sizes["draw"] == 20
    Path("run.toml").write_text("chanis = 3")
    assert "'chanis'" in (
        refused := mcmc("run", "example:mixture", "--config", "run.toml", code=2).err
    )
    assert "'chains'" in refused
