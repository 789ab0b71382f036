"""Data as people save it: the clean file's arrays, or a message."""

import bz2
import gzip
import json
import lzma
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pandas
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import runner
from runner.inputs import body
from runner.inputs.data import read_data
from samplers import InputError
from samplers.model.scope import Data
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


@pytest.mark.parametrize(
    "text",
    [
        "# x y err\n1 2.5 0.1\n2 3.5 0.2\n",
        "#x,y\n1,2.5\n2,3.5\n",
        "#,x,y\n7,1,2.5\n8,2,3.5\n",
        "# x, y, err\n1 2.5 0.1\n2 3.5 0.2\n",
        "# x y err\n1,2.5,0.1\n2,3.5,0.2\n",
        "# Columns: x y\n1\t2.5\n2\t3.5\n",
        "x y\n1\t2.5\n2\t3.5\n",
        "# Taken last night\n# x y err\n# s Jy Jy\n# - -- ---\n#0 9 9\n1 2.5 0.1\n2 3.5 0.2\n",
        "# x y\n# exposure: 30 s, twice\n1 2.5\n2 3.5\n",
        "# star x y\nVega 1 2.5\n#Mira 9 9\nDeneb 2 3.5\n",
        '# one, "two\nx,y\n1,2.5\n# 9,9\n  #9,9\n2,3.5\n# the end',
        "g,x,y\na,1,2.5\n#a,9,9\n# b,9,9\nb,2,3.5\n",
        "g,x,y\n#N/A,1,2.5\n#DIV/0!,2,3.5\n",
        'g,x,y\n"#a",1,2.5\nb #2,2,3.5\n',
        'g,x,y\n"a\n# b",1,2.5\nc,2,3.5\n',
        'g,x,y\n5" pipe,1,2.5\n# 9,9,9\nc,2,3.5\n',
        "   x      y\n   1    2.5  # cloudy\n   2 \t 3.5\n",
        "name\t\tx\ty\nBetelgeuse\t1\t2.5\nVega\t\t2\t\t3.5\n",
        "x\ty\n1\t\t2.5\n2\t\t3.5\n",
        "x\tz\ty\n1\t\t2.5\n2\t7\t3.5\n",
        '"x" "g" "y"\n"1" 1 "a b" 2.5\n"5" 2 "c" 3.5\n',
        '"x","y"\n"1",1,2.5\n"2",2,3.5\n',
        "x\ty\n1\t1\t2.5\n2\t2\t3.5\n",
        "# x y\n1 2.5 # cloudy, cold\n2 3.5 # clear, dry\n",
        "#x,z,y\n1,,2.5\n2,,3.5\n",
        "x y\nVega 1 2.5\nMira 2 3.5\n",
        "x y\n1.0D+00 0.25D+01\n2.0d0 35.0D-01\n",
    ],
)
def test_tables_as_scientists_save_them(text):
    assert (read(text, "x").tolist(), read(text, "y").tolist()) == ([1, 2], [2.5, 3.5])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x   y   z\n1   2   3\n4       6\n7   8   9\n", "Row 3 .* 'y' is blank"),
        ("# x   y   z\n      2   3\n  4   5   6\n", "Row 2 .* 'x' is blank"),
        ("x y z\n1 2\n4 5\n", "Row 2 .* blank"),
        ("name\t\tx\ty\nBetelgeuse\t1\t2\nVega\t\t\t3\n", "Row 3 .* blank"),
        *((f"x,y\n1,a\n2,{word}\n", "'y' .* no value in row 3") for word in ("NA", "#N/A", "nan")),
        ("y,x\n1,2\n#N/A,3\n", "no value in row 3"),
        ("# a\nx,y\n1,2\n# b\n\n3,nan\n", "no value in row 6"),
        ('y\n""\n1\n', "no value in row 2"),
        ('y\n1\n""\n', "no value in row 3"),
        ("g,y\na,1\n#12,2\n", "'#12', which may be a label or a comment"),
        ("# x y\nnan nan\n1 2\n", "no value in row 2"),
        ("g y\nAlpha Cen 1\nBeta Ori 2\n", "Row 2 .* 3 cells"),
        ("Vega 1.5 2\nMira 2.5 3\n", "no header"),
        ("# x y\n1 2 3\n4 5 6\n", "no header"),
        ("1.0D+00 NaN\n2.0D+00 1.0D+00\n", "no header"),
        ("x,y\n1,2,5\n2,3,5\n", "decimal comma"),
        ("x y\n4 2 5\n2 3 5\n", "Row 2 .* 3 cells"),
    ],
)
def test_a_scientists_table_is_refused_with_its_cause(text, message):
    with pytest.raises(InputError, match=message):
        read(text, "y")


def test_years_may_name_columns():
    assert read("site,2019,2020\na,1,2\nb,3,4", "2020").tolist() == [2, 4]


def test_words_that_only_look_missing_are_groups():
    for labels in (["K", "Na"], ["low", "none"], ["+", "-"], ["New York", "San Jose"]):
        assert read("\n".join(["g", *labels]), "g_labels").tolist() == labels
    assert read("#site,g\na,x\nb,y\n", "g_labels").tolist() == ["x", "y"]
    assert read("g\nCaf\u00e9\nCafe\u0301\n", "g").tolist() == [0, 0]
    with pytest.raises(InputError, match="no value at item 2"):
        read('{"g": ["a", "NA"]}', "g", "data.json")


@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    rows=st.lists(
        st.tuples(
            st.integers(-999, 999),
            st.floats(-1e200, 1e200),
            st.sampled_from(["a", "b2", '"c d"', '"#e"']),
            st.sampled_from(["", "", "# a remark, or two\n", "#"]),
        ),
        min_size=1,
        max_size=8,
    ),
    delimiter=st.sampled_from([",", ", ", ";", "\t", "\t\t", " ", "    ", "|"]),
    above=st.sampled_from(["", "# ", "#", "# Run 7\n# ", "# Run 7\n\n"]),
    exponent=st.sampled_from("eED"),
    is_parsed=st.booleans(),
)
def test_comments_and_spacing_change_no_value(rows, delimiter, above, exponent, is_parsed):
    rows = [(0, 0.5, "a", ""), *rows]
    lines = [
        start + delimiter.join([str(n), f"{y:.17e}".replace("e", exponent), g])
        for n, y, g, start in rows
    ]
    Path("data.txt").write_text("\n".join([above + delimiter.join("nyg"), *lines]))
    with pytest.MonkeyPatch.context() as patch:
        if not is_parsed:
            patch.setattr(body, "_parsed", lambda *_: None)
        data = Data(read_data("data.txt"))
    n, y, g, _ = zip(*(row for row in rows if row[3] != "#"), strict=True)
    np.testing.assert_array_equal(data["n"], n, strict=True)
    np.testing.assert_array_equal(data["y"], y, strict=True)
    assert data["g_labels"][data["g"]].tolist() == [label.strip('"') for label in g]


def test_compressed_files_arrays_and_every_json_of_pandas():
    frame = pandas.DataFrame({"n": np.arange(12), "y": np.arange(12) / 4, "g": list("ab" * 6)})
    for suffix in ("gz", "bz2", "xz", "zip"):
        frame.to_csv(f"d.csv.{suffix}", index=False)
    for orient in ("columns", "index", "split", "table"):
        frame.to_json(f"{orient}.json", orient=orient)
    for name in ("lines.jsonl", "lines.json", "lines.ndjson.gz"):
        frame.to_json(name, orient="records", lines=True)
    np.save("d.npy", frame.to_records(index=False, column_dtypes={"g": "S1"}))
    for path in Path().iterdir():
        data = Data(read_data(path))
        for name in "ny":
            np.testing.assert_array_equal(data[name], frame[name].to_numpy(), strict=True)
        assert data["g_labels"][data["g"]].tolist() == frame["g"].tolist()
    np.save("flux.npy", np.eye(2))
    np.testing.assert_array_equal(read_data("flux.npy")["flux"], np.eye(2))


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("d.csv.gz", gzip.compress(b"y\n1\n", mtime=0)[:-9], "ended before"),
        ("d.csv.bz2", bz2.compress(b"y\n1\n")[:-9], "ended before"),
        ("d.csv.xz", lzma.compress(b"y\n1\n")[9:], "Cannot read"),
        ("d.npy", b"y\n1\n2\n3\n4\n", "Cannot read"),
        ("d.h5", b"\x89HDF\r\n", "nor another format"),
        ("d.json", b"[" * 500_000, "nested too deeply"),
        ("d.jsonl", b'{"y": 1}\n{"y": }\n', "line 2"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_file_is_named(file, content, message):
    with pytest.raises(InputError, match=message):
        read(content, "y", file)


def test_a_long_table_takes_little_more_memory_than_its_numbers():
    values = np.random.default_rng(0).normal(size=(100_000, 3))
    values[:5000, 0] = 1  # whole, as far as the first rows show
    np.savetxt("long.csv", values, "%.17g", ",", header="x,y,z")
    tracemalloc.start()
    try:
        columns = dict(read_data("long.csv"))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    np.testing.assert_array_equal(np.column_stack(list(columns.values())), values)
    assert peak < 3 * values.nbytes


def test_a_gap_far_down_spoils_only_its_column_and_needs_no_slow_reading(monkeypatch):
    monkeypatch.delattr(body, "_cell_by_cell")
    rows = [f"{row / 4},{row},{'ab'[row % 2]}" for row in range(500)]
    text = "\n".join(["x,y,site", *rows, "125.0,,b"])
    np.testing.assert_array_equal(read(text, "x"), np.arange(501) / 4)
    assert read(text, "site").tolist() == [0, 1] * 250 + [1]
    with pytest.raises(InputError, match="no value in row 502"):
        read(text, "y")
