"""Tables in memory, parquet files and lists without a header, and any column of them."""

import pickle
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from hydra import compose, initialize_config_module
from hydra.utils import instantiate
from PIL import Image

import tvdata
from tvdata import transforms as T
from tvdata.sources import DataWarning, Table

pd, pl, pa = map(pytest.importorskip, ("pandas", "polars", "pyarrow"))
pytestmark = pytest.mark.filterwarnings("error::UserWarning")
NAN = float("nan")
ROWS = {
    "image": ["0.png", "1.png", "2.png"],
    "label": ["dog", "None", "cat"],
    "tags": [["b c", "it's, a"], [], ["b c"]],
    "age": [30, None, 50],
    "score": [0.25, -1.5, 3.0],
    "spot.xy": [[0.5, 1.0], [2.0, -3.0], [1e-07, 0.0]],
    "patient": ["007", "7", None],
    "visit": [2**60 + 1, 2**60 + 2, 3],
    "valid": [True, False, True],
}


@pytest.fixture(autouse=True)
def _photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for number in range(3):
        Image.fromarray(np.full((4, 6, 3), 100 * number, np.uint8)).save(f"{number}.png")


def shuffled_index(rows):
    return pd.DataFrame(rows).set_axis([9, 9, 4][: len(rows["image"])])


def saved(name, write):
    write(name)
    return name


FORMS = {
    "pandas": shuffled_index,
    "pandas index": lambda rows: pd.DataFrame(rows).set_index("image"),
    "pandas nullable": lambda rows: pd.DataFrame(rows).convert_dtypes(),
    "pandas categories": lambda rows: pd.DataFrame(rows).astype({"image": "category", "label": "category"}),
    "pandas from arrow": lambda rows: pa.table(rows).to_pandas(),
    "polars": pl.DataFrame,
    "polars categories": lambda rows: pl.DataFrame(rows).cast({"label": pl.Categorical}),
    "pyarrow": pa.table,
    "pyarrow batch": pa.RecordBatch.from_pydict,
    "parquet by pandas": lambda rows: saved("m.parquet", shuffled_index(rows).to_parquet),
    "parquet by polars": lambda rows: saved("m.pq", pl.DataFrame(rows).write_parquet),
    "csv": lambda rows: saved("m.csv", pd.DataFrame(rows).to_csv),
}


@pytest.fixture(params=FORMS)
def form(request):
    return FORMS[request.param]


def batch_of(source, **options):
    (batch,) = tvdata.DataModule(val=source, num_workers=0, backend="torch", **options).batches("val")
    return batch


def test_every_form_gives_the_same_samples(form):
    columns = {"score": "target", "spot.xy": "target", "both": ["score", "valid"], "age": "float"}
    source = pickle.loads(
        pickle.dumps(Table(form(ROWS), columns=columns | {"visit": "int", "patient": "text"}))
    )
    batch = batch_of(source)
    assert (source.classes, batch["label"].tolist()) == (["None", "cat", "dog"], [2, 0, 1])
    assert (batch["image"].mean((1, 2, 3)) * 255).round().tolist() == [0, 100, 200]
    torch.testing.assert_close(batch["score"], torch.tensor(ROWS["score"]), rtol=0, atol=0)
    torch.testing.assert_close(batch["spot.xy"], torch.tensor(ROWS["spot.xy"]), rtol=0, atol=0)
    assert batch["both"].tolist() == [[0.25, 1], [-1.5, 0], [3, 1]]
    np.testing.assert_array_equal(batch["age"], [30, NAN, 50])
    assert (batch["visit"].tolist(), batch["patient"]) == (ROWS["visit"], ["007", "7", ""])


def test_list_cells_are_several_labels(form):
    source = Table(form(ROWS), label="tags", label_separator="," if form is FORMS["csv"] else None)
    assert (source.classes, batch_of(source)["label"].tolist()) == (
        ["b c", "it's, a"],
        [[1, 1], [0, 0], [1, 0]],
    )


@pytest.mark.parametrize("only, rows", [(None, [0, 1, 2]), (["cat", "dog"], [0, 2])])
def test_any_column_has_one_value_per_sample(form, only, rows):
    source = Table(form(ROWS), only=only)
    expected = {
        "Patient": np.array(["007", "7", ""], object),
        "age": np.array([30, NAN, 50]),
        **{name: np.array(ROWS[name]) for name in ("score", "visit", "valid")},
    }
    for name, values in expected.items():
        np.testing.assert_array_equal(source.column(name), values[rows], strict=True)
    assert source.column("label").tolist() == [source.classes[label] for label in source.labels]
    with pytest.raises(ValueError, match=r"no column 'patients'. Did you mean 'patient'"):
        source.column("patients")


def test_rows_without_labels_or_targets_can_be_predicted_on(form):
    rows = {"image": ROWS["image"], "label": [None] * 3, "score": [NAN] * 3, "kind": [None] * 3}
    table = pa.table(rows) if form is FORMS["polars categories"] else form(rows)
    source = Table(table, columns={"score": "target", "kind": "label"})
    assert set(batch_of(source)) == {"image", "path", "tvdata"}


def test_an_index_is_no_column_that_could_hold_labels():
    file = FORMS["parquet by pandas"]({"image": ROWS["image"], "score": ROWS["score"]})
    assert Table(file, columns={"score": "target"}).fields == {
        "image": "image",
        "path": "keep",
        "score": "target",
    }


def test_integers_that_pandas_made_floats_are_integers_again():
    frame = pd.DataFrame({"id": [0, 1, None, 2], "label": [2, 0, None, 1]}).dropna()
    source = Table(frame, image="id", suffix=".png", columns={"ID": "int"})
    assert (source.classes, source.labels.tolist(), source[2]["ID"]) == (["0", "1", "2"], [2, 0, 1], 2)


def test_paths_may_be_path_objects_and_other_columns_anything():
    frame = pd.DataFrame({"image": [Path("1.png")], "label": [True], 0: [{"a": b""}]})
    assert (Table(frame).classes, Table(frame)[0]["image"].mean()) == (["True"], 100)


def test_text_that_looks_like_numbers_stays_text():
    assert Table(pl.DataFrame(ROWS | {"site": ["1", "2", "1"]})).column("site").tolist() == ["1", "2", "1"]


def test_later_changes_to_a_frame_do_not_reach_the_table():
    frame = pd.DataFrame(ROWS)
    source = Table(frame)
    frame.loc[0, "score"] = 9
    frame.loc[3] = frame.loc[0]
    assert source.column("score").tolist() == ROWS["score"]


@pytest.mark.parametrize("rows", ["1.png,b\n0.png,a\n", "0.png,a\n", "0.png,a\n1.png,b\n2.png,c\n"])
def test_a_column_is_not_read_from_a_file_that_has_changed(rows):
    Path("m.csv").write_text("image,label\n0.png,a\n1.png,b\n")
    source = Table("m.csv")
    Path("m.csv").write_text("image,label\n" + rows)
    with pytest.raises(ValueError, match=r"m\.csv' has changed"):
        source.column("label")


@pytest.mark.parametrize(
    "change, options, message",
    [
        ({"label": ["a", None, "b"]}, {}, "row 1: column 'label' holds ''"),
        ({"label": [None, None, "b"]}, {}, "row 0: column 'label' holds ''"),
        ({"label": [None, "a", "b"]}, {"only": ["b"]}, "row 0: column 'label' holds ''"),
        ({"label": ["a", None, "b"]}, {"only": ["b"]}, "row 1: column 'label' holds ''"),
        ({"image": ["0.png", "1.png", None]}, {}, "row 2: column 'image' holds ''"),
        ({"image": [b"\xff\xd8"] * 3}, {}, "column 'image' holds bytes.*Hugging Face"),
        ({}, {"columns": {"age": "int"}}, "row 1: column 'age' holds ''. Fill in the gap"),
        ({}, {"columns": {"patient": "label"}}, "row 2: column 'patient' holds ''"),
        ({}, {"columns": {"Label": "target"}}, "row 0: column 'Label' holds 'dog'"),
        ({"x": [1, 1e39, 2]}, {"columns": {"x": "target"}}, "row 1: the target 'x' is infinite"),
        ({"x": [[1], [2], [3, 4]]}, {"columns": {"x": "target"}}, r"row 2: .* shape \(2,\), but \(1,\)"),
        ({}, {"columns": {"x": ["age", "weight"]}}, "no column 'weight'"),
        ({}, {"header": ["image"]}, "names its columns"),
    ],
)
def test_errors_name_the_row_and_the_cause(change, options, message):
    with pytest.raises(ValueError, match=f"<DataFrame of 3 rows>.*{message}"):
        Table(shuffled_index(ROWS | change), **options)


def test_what_is_no_table_is_refused(monkeypatch):
    with pytest.raises(TypeError, match=r"not LazyFrame. Call its collect\(\)"):
        Table(pl.LazyFrame(ROWS))
    with pytest.raises(TypeError, match="pyarrow table, not Series"):
        Table(pd.Series(ROWS["image"]))
    with pytest.raises(ValueError, match="has no rows"):
        Table(pd.DataFrame(ROWS)[:0])
    file = Path(FORMS["parquet by pandas"](ROWS))
    file.write_bytes(file.read_bytes()[:-9])
    with pytest.raises(ValueError, match=r"m\.parquet' cannot be read as parquet"):
        Table(file)
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(ImportError, match=r"extra `parquet`"):
        Table(file)


def test_label_vectors_in_one_column_are_not_taken_for_names_silently():
    with pytest.warns(DataWarning, match="look like vectors with one entry per class"):
        Table(pl.DataFrame(ROWS | {"label": [[0, 1, 0], [1, 1, 0], [0, 0, 1]]}))


@pytest.mark.parametrize("key, column", [("score", "score"), ("Label", "label")])
def test_a_score_given_as_the_label_is_shown_the_way_to_a_target(key, column):
    frame = pd.DataFrame({"image": ROWS["image"], column: ROWS["score"]})
    with pytest.warns(DataWarning, match=f"label=None and columns={{'{key}': 'target'}}"):
        Table(frame, label=column)
    assert batch_of(Table(frame, label=None, columns={key: "target"}))[key].tolist() == ROWS["score"]


@pytest.mark.parametrize("cells", [[None, 2, None], [None, [1, 2], None], [[NAN, 1], [1, 2], []]])
def test_gaps_in_a_target_are_nan_with_a_warning(cells):
    with pytest.warns(UserWarning, match="gaps in the target 'x' are NaN.*Found 2, first for '0.png'"):
        source = Table(pd.DataFrame(ROWS | {"x": cells}), columns={"x": "target"})
    targets = batch_of(source)["x"]
    assert (targets[1].tolist(), targets.isnan().view(3, -1).any(1).tolist()) == (
        cells[1],
        [True, False, True],
    )


@pytest.mark.parametrize("cache", [None, "cache"])
def test_a_target_is_mixed_with_its_image(cache):
    frame = pd.DataFrame({"image": ROWS["image"], "level": [0, 100, 200]})
    batch = batch_of(Table(frame, columns={"level": "target"}), eval_transforms=[T.MixUp()], cache=cache)
    torch.testing.assert_close(batch["level"], batch["image"].mean((1, 2, 3)) * 255)
    assert batch["level"].tolist() != [0, 100, 200]


@pytest.mark.parametrize(
    "text, options",
    [
        *((f"1.png{mark}dog\n0.png{mark}cat\n", {}) for mark in (",", ";", "\t", "|", " ", "   ", ", ")),
        ("\ufeff1.png dog \r\n\r\n0.png cat", {}),
        ("image,label\n1.png,dog\n0.png,cat\n", {}),
        ("1.png:dog\n0.png:cat\n", {"delimiter": ":"}),
    ],
)
def test_a_list_without_a_header(text, options):
    Path("list.txt").write_bytes(text.encode())
    source = Table("list.txt", header=["image", "label"], **options)
    assert (source.labels.tolist(), source.column("image").tolist()) == ([1, 0], ["1.png", "0.png"])


def test_a_list_of_paths_alone_may_have_spaces_and_commas():
    Path("1.png").rename("a b, c.png")
    Path("list.txt").write_text("0.png\na b, c.png\n")
    assert [sample["image"].mean() for sample in Table("list.txt", header=["image"])] == [0, 100]


@pytest.mark.parametrize(
    "text, header, message",
    [
        ("0.png,a\n", None, "name its columns in header="),
        ("0.png,a,b\n", ["image", "label"], "header= has 2 names, but none of the first lines"),
        ("0.png a\n1.png b c\n", ["image", "label"], "line 2: 3 cells"),
        ("file,kind\n0.png,a\n", ["image", "label"], "line 1: image 'file' not found"),
        ("0.png,a\n", ["path", "label"], r"list\.txt: no column 'image'"),
        ("0.png,a\n", False, "header=False must be the columns' names"),
    ],
)
def test_a_wrong_header_is_refused(text, header, message):
    Path("list.txt").write_text(text)
    with pytest.raises((ValueError, TypeError, FileNotFoundError), match=message):
        Table("list.txt", header=header)


CHEXPERT = "image,Edema,Lung Opacity\n0.png,-1.0,1.0\n1.png,,\u22121\n2.png,0.0,\n"


@pytest.mark.parametrize(
    "uncertain, first, second",
    [(0, 0, 0), (1, 1, 1), (0.5, 0.5, 0.5), (NAN, NAN, NAN), ({"Edema": 1, "Lung Opacity": 0}, 1, 0)],
)
def test_uncertain_labels_become_the_given_share(uncertain, first, second):
    Path("m.csv").write_bytes(CHEXPERT.encode())
    source = Table("m.csv", label=["Edema", "Lung Opacity"], uncertain=uncertain)
    np.testing.assert_array_equal(batch_of(source)["label"], [[first, 1], [0, second], [0, 0]])


@pytest.mark.parametrize(
    "options, message",
    [
        ({}, "line 2: column 'Edema' holds '-1.0'.*set uncertain="),
        ({"uncertain": {"Edema": 1}}, "line 3: column 'Lung Opacity' holds '.1'"),
        ({"uncertain": {"Edima": 1}}, "Did you mean 'Edema'"),
        ({"uncertain": -1}, "from 0 to 1"),
        ({"uncertain": 1, "label": "Edema"}, "one column per class"),
    ],
)
def test_uncertain_labels_need_a_share(options, message):
    Path("m.csv").write_bytes(CHEXPERT.encode())
    with pytest.raises(ValueError, match=message):
        Table("m.csv", **{"label": ["Edema", "Lung Opacity"]} | options)


def test_the_config_has_keys_that_the_held_out_splits_follow():
    Path("list.txt").write_text("0.png -1 1 0.5 2\n")
    words = "file=list.txt header=[image,a,b,x,y] label=[a,b] uncertain={a:0.25} columns={x:target,v:[y,x]}"
    overrides = ["data=table", "data.val.file=list.txt", *(f"data.train.{each}" for each in words.split())]
    with initialize_config_module("tvdata.conf", version_base="1.3"):
        sample = instantiate(compose("config", overrides).data.val)[0]
    assert [sample[key].tolist() for key in ("label", "x", "v")] == [[0.25, 1], 0.5, [2, 0.5]]
