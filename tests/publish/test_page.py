"""The outputs of `page`, captured in this process and read back from a saved notebook."""

import json
import math

import nbformat
import numpy as np
import pandas as pd
import pytest
import scrapbook
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

from spma.publish import cell_outputs, page, records, verdicts

VALUES = {"flag": True, "count": 10**400, "gap": 1e-300, "limit": math.inf, "word": "123"}


@pytest.fixture
def outputs(monkeypatch):
    captured = []

    def capture_output(data, metadata, raw):
        message = json.dumps({"data": data, "metadata": metadata}, allow_nan=False)  # as a kernel
        captured.append(new_output("display_data", **json.loads(message)))

    monkeypatch.setattr(cell_outputs, "display", capture_output)
    return captured


def make_notebook(outputs, title="A title"):
    cells = [new_markdown_cell(f"# {title}"), new_code_cell(outputs=list(outputs))]
    return nbformat.reads(nbformat.writes(new_notebook(cells=cells)), 4)


def test_values_keep_their_types_in_both_readers(outputs):
    page.record("gap", 5.0)
    for name, value in VALUES.items():
        page.record(name, value, description="What\n   it means")
    page.record("numpy", np.float32(0.5))
    page.record("nan", math.nan)
    notebook = make_notebook(outputs)
    expected = repr(sorted((VALUES | {"numpy": 0.5, "nan": math.nan}).items()))
    recorded = records.read_records(notebook)
    assert repr(sorted((name, record.value) for name, record in recorded.items())) == expected
    assert repr(sorted(scrapbook.read_notebook(notebook).scraps.data_dict.items())) == expected
    assert recorded["gap"].description == "What it means"


def test_curve_and_value_of_one_name_both_reach_both_readers(outputs):
    page.record("gap", 0.5)
    page.record_curve("gap", np.array([1, 0.5, np.inf]), x_label="step", description="The gap")
    notebook = make_notebook(outputs)
    expected = records.Curve("gap", [0, 1, 2], [1, 0.5, math.inf], "step", "The gap")
    assert records.read_curves(notebook) == {"gap": expected}
    assert scrapbook.read_notebook(notebook).scraps.data_dict == {
        "gap": 0.5,
        "curve:gap": {"x": expected.x, "y": expected.y},
    }


def test_record_curves_records_each_group(outputs):
    frame = pd.DataFrame({"rule": ["spma", "npg"] * 2, "t": [0, 0, 5, 5], "gap": [4, 3, 2, 1]})
    page.record_curves(frame, x="t", y="gap", by="rule")
    assert list(records.read_curves(make_notebook(outputs)).values()) == [
        records.Curve("gap_spma", [0, 5], [4, 2], "t"),
        records.Curve("gap_npg", [0, 5], [3, 1], "t"),
    ]


@pytest.mark.parametrize(
    ("values", "x", "message"),
    [
        ([[1, 2]], None, "one-dimensional"),
        (["a"], None, "sequence of numbers"),
        ([], None, "1 to 1,000,000 points"),
        ([1, 2], [0], "x has length 1"),
        ([1, 2], [0, 0], "distinct"),
        ([1, 2], [0, math.nan], "finite"),
    ],
)
def test_record_curve_rejects_invalid_input(values, x, message):
    with pytest.raises(ValueError, match=f"record_curve.'gap'.*{message}"):
        page.record_curve("gap", values, x)


def test_record_rejects_sequence():
    with pytest.raises(ValueError, match="use record_curve"):
        page.record("gap", np.ones(2))


def test_named_table_is_a_labelled_directive(outputs):
    frame = pd.DataFrame({"unused": [0], "gap": [0.12345], "K": [2]})
    page.table(frame, "gaps", caption="Two\n  lines.", columns={"K": "Arms", "gap": "Gap"})
    assert outputs[0].metadata.spma.myst.splitlines() == [
        ":::{table} Two lines.",
        ":name: gaps",
        "",
        "| Arms | Gap |",
        "| --: | --: |",
        "| 2 | 0.123 |",
        ":::",
    ]


def test_videos_escapes_titles(outputs, tmp_path):
    path = tmp_path / "clip.mp4"
    path.write_bytes(b"abc")
    page.videos({"<b>Ant": path, "Hopper": path}, caption="Two robots.", alt="A robot runs.")
    grid = outputs[0].data["text/html"]
    assert grid.count("base64,YWJj") == 2
    assert "&lt;b&gt;Ant" in grid
    assert "<b>" not in grid


def test_claims_are_grouped_by_chapter(outputs):
    notebooks = {}
    for name, verdict in [("first", "not reproduced"), ("second", "holds under a condition")]:
        page.claim(name, f"Claim {name}.", where="Section 1", verdict=verdict, evidence="7.")
        notebooks[name] = make_notebook([outputs.pop()], title=name.title())
    page.claims()
    notebooks["conclusion"] = make_notebook(outputs)
    verdicts.fill_claim_tables(notebooks)
    myst = notebooks["conclusion"].cells[1].outputs[0].metadata.spma.myst
    assert "1 holds under a condition; 1 not reproduced" in myst
    parts = ["{doc}`First </first>`", "Claim first", "{doc}`Second </second>`", "Claim second"]
    assert sorted(parts, key=myst.index) == parts
    assert myst.count("{doc}") == 2
    assert records.read_claims(notebooks["first"])["first"].verdict == "not reproduced"


def test_claim_rejects_unknown_verdict():
    with pytest.raises(ValueError, match="not 'true'"):
        page.claim("first", "Claim.", where="Section 1", verdict="true", evidence="7.")
