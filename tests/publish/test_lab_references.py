"""The text of references in JupyterLab, whose MyST extension sees one notebook's prose only."""

from types import SimpleNamespace

import pandas as pd
import pytest

from spma.publish import book, cell_outputs, lab_references, page
from spma.publish.chapter import Chapter
from spma.publish.staging import ROLE_PATTERN

PROSE = """# First steps

$$x$$

(first-limit)=
## The limit

$$
y
$$ (first-y)

:::{prf:lemma} A title
:label: first-lemma
:::

:::{table} A caption
:name: first-table
:::
"""
BIBLIOGRAPHY = r"@article{key, author = {B{\"o}rgers, T. and Sarin, R.}, year = {1997}}"


@pytest.fixture
def run_in_kernel(tmp_path, monkeypatch):
    commented_prose = "".join(f"# {line}\n" for line in PROSE.splitlines())
    (tmp_path / "first.py").write_text(f"# %% [markdown]\n{commented_prose}")
    (tmp_path / "empty.py").write_text("")
    (tmp_path / "references.bib").write_text(BIBLIOGRAPHY)
    monkeypatch.setenv("SPMA_BOOK", str(tmp_path))
    outputs = []
    monkeypatch.setattr(cell_outputs, "display", lambda data, **_: outputs.append(data))

    def run_in_kernel(session_name, request_metadata):
        shell = SimpleNamespace(parent_header={"metadata": request_metadata})
        monkeypatch.setattr(lab_references, "get_ipython", lambda: shell)
        monkeypatch.setenv("JPY_SESSION_NAME", session_name)
        for _ in range(2):  # a cell that runs again keeps its number
            page.table(pd.DataFrame({"x": [1]}), "computed", caption="Values.")
        page.text(
            "{numref}`computed`; {eq}`first-y`; {prf:ref}`first-lemma`; {ref}`first-limit`; "
            "{doc}`first` {cite:p}`key`"
        )
        return outputs

    return run_in_kernel


@pytest.mark.parametrize(
    ("session_name", "expected"),
    [
        ("book/first.py", "Table 2; (2); Lemma 1"),
        ("mine.py", "Table 1; (2) of “First steps”; Lemma 1 of “First steps”"),
    ],
)
def test_computed_text_has_readable_references(run_in_kernel, session_name, expected):
    *_, script, table, text = run_in_kernel(session_name, {"cellId": "cell"})
    suffix = "; “The limit”; “First steps” (Börgers and Sarin 1997)"
    assert text["text/markdown"] == expected + suffix
    assert table["text/markdown"].startswith(f"**{expected[:7]}.** Values.")
    assert f'"computed": "{expected[:7]}"' in script["application/javascript"]


def test_papermill_kernel_gets_no_script(run_in_kernel):
    outputs = run_in_kernel("book/first.py", {})
    assert [list(output) for output in outputs] == [["text/markdown"]] * 3


def test_index_covers_the_references_in_the_book():
    index = lab_references.build_index(book.folder(), "")
    for path in book.folder().glob("*.py"):
        for role, title, targets in ROLE_PATTERN.findall(Chapter.read(path).text):
            if role in ("doc", "eq", "ref", "prf:ref", "cite:p", "cite:t") and not title:
                assert set(targets.split(",")) <= set(index.texts), path.name
