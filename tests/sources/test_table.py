import pickle
import random
import tracemalloc
import warnings

import numpy as np
import pytest
import torch
from PIL import Image

import tvdata
from tvdata.sources import DataWarning, Table

CLEAN = "image,label\nim/0.png,None\nim/1.png,007\nim/2.png,café\n"
PIXELS = np.random.default_rng(0).integers(0, 256, (3, 4, 6, 3), np.uint8)


@pytest.fixture
def table(tmp_path):
    (tmp_path / "im").mkdir()
    for number, pixels in enumerate(PIXELS):
        Image.fromarray(pixels).save(tmp_path / f"im/{number}.png")

    def read(text, **options):
        (tmp_path / "m.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return Table(tmp_path / "m.csv", **options)

    return read


SAVED = {
    "clean": CLEAN,
    **{name: CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-32")},
    **{f"delimiter {mark!r}": CLEAN.replace(",", mark) for mark in (";", "\t", "|", " , ")},
    **{f"line end {end!r}": CLEAN.replace("\n", end) for end in ("\r\n", "\r", "\n\n", "\n,\n", ",,\n")},
    "title": 'Image\nOur "pets, 2024\n\n' + CLEAN,
    "excel hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "names": CLEAN.replace("image,label", '" IMAGE ","La bel"'),
    "backslashes": CLEAN.replace("/", "\\"),
    "joined files": CLEAN.replace("im/2", "\ufeffimage,label\nim/2"),
    "decomposed": CLEAN.replace("é", "e\u0301"),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_manifest_reads_alike_however_it_was_saved(table, form):
    source = pickle.loads(pickle.dumps(table(SAVED[form])))
    assert (source.classes, source.labels.tolist()) == (["007", "None", "café"], [1, 0, 2])
    np.testing.assert_array_equal([sample["image"] for sample in source], PIXELS)


@pytest.mark.parametrize(
    "text, options, message",
    [
        ("", {}, "has no header"),
        ("image,label\n", {}, "no rows"),
        (b"PK\x03\x04", {}, "workbook"),
        (CLEAN.encode("cp1252"), {}, "line 4: the text is not utf-8.*encoding="),
        (CLEAN.encode("utf-16-le"), {}, "line 1: the text is not utf-8"),
        (CLEAN.replace("label", "labels"), {}, "line 1: no column 'label'. Did you mean 'labels'"),
        (CLEAN.replace("label", "Label,LABEL"), {}, "2 columns are called 'label'"),
        (CLEAN.replace("007", ""), {}, "line 3: column 'label' holds ''"),
        (CLEAN.replace("None", ""), {}, "line 2: column 'label' holds ''"),
        (CLEAN.replace("007", "#N/A"), {}, "line 3: column 'label' holds '#N/A'"),
        (CLEAN.replace("007", "a,b"), {}, "line 3: 3 cells"),
        (CLEAN.replace("007", '"a'), {}, "line 3: the row is not valid CSV"),
        (CLEAN + "Total,3", {}, "line 5: image 'Total' not found"),
        (CLEAN.replace("im/", "x/"), {}, "line 2: image 'x/0.png' not found under .* Set root="),
        (CLEAN, {"classes": ["None"]}, "line 3: the class '007' is not in classes="),
        (CLEAN, {"columns": {"Label": "int"}}, "line 2: column 'Label' holds 'None'"),
        (CLEAN, {"label": ["label"]}, "line 2: .* Write 0 to 1"),
        pytest.param(CLEAN + "x" * 2**22, {}, "line 5: the line has over.*field_size_limit", id="long"),
    ],
)
def test_errors_name_file_line_and_cause(table, text, options, message):
    with pytest.raises((ValueError, FileNotFoundError), match=rf"m\.csv.*{message}"):
        table(text, **options)


def test_numbers_sort_by_value_and_a_suffix_completes_ids(table, tmp_path):
    source = table("id,y\n0,10\n1,9\n", root=tmp_path / "im", image="id", label="y", suffix=".png")
    assert (source.classes, source[1]["label"]) == (["9", "10"], 0)
    np.testing.assert_array_equal(source[1]["image"], PIXELS[1])


@pytest.mark.parametrize("on_disk, listed", [("\xe9", "e\u0301"), ("e\u0301", "\xe9")])
def test_accents_in_paths_match_however_they_are_encoded(table, tmp_path, on_disk, listed):
    (tmp_path / "im/0.png").rename(tmp_path / f"{on_disk}.png")
    np.testing.assert_array_equal(table(f"image\n{listed}.png")[0]["image"], PIXELS[0])


def test_paths_alone_have_no_label(table):
    assert set(table("image\nim/0.png")[0]) == set(table(CLEAN, label=None)[0]) == {"image", "path"}


def test_classes_that_look_alike_are_reported(table):
    with pytest.warns(UserWarning, match="'None', 'none' are separate classes"):
        table(CLEAN.replace("007", "none"))


@pytest.mark.parametrize(
    "text, options",
    [
        ("image,label\nim/0.png,b; a\nim/1.png,\nim/2.png,b\n", {"label_separator": ";"}),
        ("image,b,a\nim/0.png,1,TRUE\nim/1.png,0,\nim/2.png,1.0,no\n", {"label": ["a", "b"]}),
    ],
)
def test_several_labels_become_vectors(table, text, options):
    source = table(text, **options)
    assert source.with_classes(["b", "c", "a"])[2]["label"].tolist() == [1, 0, 0]
    (batch,) = tvdata.DataModule(val=source, num_workers=0, backend="torch").batches("val")
    assert batch["label"].tolist() == [[1, 1], [0, 0], [0, 1]]


def test_other_columns_reach_the_batch(table, tmp_path):
    deep = np.arange(24, dtype=np.uint16).reshape(4, 6) * 1000
    Image.fromarray(deep).save(tmp_path / "deep.png")
    kinds = {"right": "image", "seg": "mask", "depth": "dense", "age": "int", "kg": "float", "id": "text"}
    text = "image,right,seg,depth,age,kg,id\nim/0.png,im/1.png,deep.png,deep.png,3,0.1,007\n"
    data = tvdata.DataModule(val=table(text, columns=kinds), num_workers=0, backend="torch")
    (batch,) = data.batches("val")
    torch.testing.assert_close(batch["right"][0], torch.tensor(PIXELS[1]).permute(2, 0, 1) / 255)
    assert batch["seg"][0].tolist() == batch["depth"][0, 0].tolist() == deep.tolist()
    assert (batch["age"].item(), batch["kg"].item(), batch["id"]) == (3, 0.1, ["007"])


def test_parsing_peaks_under_150_bytes_a_row(table):
    rows = 20_000
    text = (
        CLEAN + "".join(f"train/n{n % 100:08}/n0_{n:012}.JPEG,c{n % 100}\n" for n in range(rows))
    ).encode()
    tracemalloc.start()
    try:
        source = table(text)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert len(source) == rows + 3
    assert peak < 150 * rows


def test_damaged_manifests_are_read_or_refused_clearly(table):
    rng, refused = random.Random(0), 0
    for _ in range(400):
        data = bytearray(CLEAN.encode(rng.choice(["utf-8", "utf-8", "utf-16"])))
        for _ in range(rng.randint(1, 3)):
            start = rng.randrange(len(data))
            data[start : start + rng.randint(0, 3)] = [rng.choice(b'\0\n\r",;\t\\.\xff\xd8 a1')]
        try:
            with warnings.catch_warnings(action="ignore"):
                source = table(bytes(data), label_separator=rng.choice([None, " "]))
        except (ValueError, OSError) as error:
            assert "m.csv" in str(error)
            refused += 1
        else:
            assert all(source.record(index)["path"] for index in range(len(source)))
    assert 0 < refused < 400


@pytest.mark.parametrize("cell", ["['a', 'b c']", "[a, b c]"])
def test_lists_as_pandas_saves_them(table, cell):
    source = table(f"image,label\nim/0.png,\"{cell}\"\nim/1.png,[]\nim/2.png,['a']", label_separator=",")
    assert source.classes == ["a", "b c"]
    assert [sample["label"].tolist() for sample in source] == [[1, 1], [0, 0], [1, 0]]


@pytest.mark.parametrize("cell", ["a;b", "a b", '"a, b"', "\"['x', 'y']\""])
def test_several_names_without_a_separator_warn(table, cell):
    with pytest.warns(UserWarning, match="count as one class each.*label_separator="):
        table(f"image,label\nim/0.png,a\nim/1.png,b\nim/2.png,{cell}\n")


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_stray_quote_does_not_swallow_rows_silently(table):
    with pytest.warns(tvdata.sources.DataWarning, match="rows inside a quoted cell.*line 2"):
        table('image\tlabel\tnote\nim/0.png\ta\t"big\nim/1.png\tb\tnone\nim/2.png\ta\t5"\n')
    assert len(table('image,label,note\nim/0.png,a,"one,\ntwo, three, four"\nim/1.png,b,\n')) == 2


def test_a_suffix_in_another_case_is_not_added_again(table, tmp_path):
    (tmp_path / "im/1.png").rename(tmp_path / "im/1.PNG")
    np.testing.assert_array_equal(table("image\nim/0\nim/1.PNG\n", suffix=".png")[1]["image"], PIXELS[1])


def labelled(*cells):
    return "image,label\n" + "".join('im/0.png,"{}"\n'.format(cell.replace('"', '""')) for cell in cells)


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("separator", [",", ";", " "])
@pytest.mark.parametrize(
    "cell, classes",
    [
        ("['a', 'b c']", ["a", "b c"]),
        ("['a' 'b c']", ["a", "b c"]),
        ("('a',)", ["a"]),
        ("{'a', 'b'}", ["a", "b"]),
        ("{a,b}", ["a", "b"]),
        ("[1,2]", ["1", "2"]),
        ("[ 1 12]", ["1", "12"]),
        ("(1,)", ["1"]),
        ("[np.int64(1), np.int64(2)]", ["1", "2"]),
        ('["caf\\u00e9", "a, b [c]"]', ["a, b [c]", "café"]),
        ("(other)", ["(other)"]),
    ],
)
def test_brackets_and_quotes_are_no_part_of_a_name(table, separator, cell, classes):
    source = table(labelled(cell, "()", "set()"), label_separator=separator)
    assert (source.classes, source[0]["label"].all(), source[1]["label"].any()) == (classes, True, False)


@pytest.mark.parametrize(
    "cells, options, category, message",
    [
        (["['a']", "['b']"], {}, DataWarning, "If they are lists, set label_separator="),
        (["[3]", "[4]"], {}, DataWarning, "If they are lists"),
        (["[['a', 'b']]"], {"label_separator": ","}, DataWarning, "stray bracket or quote"),
        (["[np.str_('a')]"], {"label_separator": ","}, DataWarning, "stray bracket or quote"),
        (["'a', 'b'"], {"label_separator": ","}, DataWarning, "stray bracket or quote"),
        (["0.25", "3.5", "1"], {}, DataWarning, "3 classes, so a label is a rank"),
        (["1e-05", "0,5", "nan"], {}, DataWarning, "a label is a rank"),
        (["23", "45", "31"], {}, UserWarning, "a label is a rank"),
        (["0", "1", "NaN"], {}, DataWarning, "'NaN' among the numbers"),
        (["1", "2", "\uff10"], {}, UserWarning, "among the numbers"),
    ],
)
def test_names_that_are_hardly_classes_are_said(table, cells, options, category, message):
    with pytest.warns(UserWarning, match=message) as caught:
        found = table(labelled(*cells), **options).classes
    assert [each.category for each in caught] == [category]
    with warnings.catch_warnings(action="error"):
        assert table(labelled(*cells), classes=found, **options).classes == found


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(
    "cells",
    [["0", "1", "3"], ["1.0", "2.0", "3.0"], ["-1", "1"], ["(0, 5]", "(5, 9]"], ["cat (big)", "o'clock"]],
)
def test_ordinary_class_names_are_quiet(table, cells):
    assert table(labelled(*cells)).classes == cells


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("options", [{}, {"classes": ["a"]}, {"label_separator": ";"}])
def test_a_table_whose_labels_are_all_empty_can_be_predicted_on(table, options):
    train, source = table(CLEAN), table(labelled("", ""), **options)
    (batch,) = tvdata.DataModule(train=train, predict=source, num_workers=0, backend="torch").batches(
        "predict"
    )
    assert (source.classes, len(batch["image"]), "label" in batch) == (None, 2, False)


def test_a_class_column_without_a_value_is_said(table):
    with pytest.warns(UserWarning, match="no row has a value in 'b'"):
        table("image,a,b\nim/0.png,,\nim/1.png,1,\n", label=["a", "b"])


def test_a_missing_float_as_r_and_databases_write_it(table):
    source = table("image,kg\nim/0.png,NA\nim/1.png,NULL\nim/2.png,2\n", columns={"kg": "float"})
    np.testing.assert_array_equal([sample["kg"] for sample in source], [np.nan, np.nan, 2])
