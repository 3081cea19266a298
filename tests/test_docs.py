"""The examples in the docstrings, the README and the manual, and the demo."""

import doctest
from pathlib import Path

import pytest

import skgreedy
from skgreedy import demo

ROOT = Path(__file__).parent.parent
FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
PAGES = [
    path
    for path in (ROOT / "README.rst", *sorted(ROOT.glob("doc/*.rst")))
    if ">>>" in path.read_text("utf-8")
]


def check_examples(text, name):
    examples = doctest.DocTestParser().get_doctest(text, {"__name__": "__main__"}, name, name, 0)
    failed, attempted = doctest.DocTestRunner(optionflags=FLAGS).run(examples)
    assert attempted and not failed


@pytest.mark.parametrize("name", [name for name in skgreedy.__all__ if name[0].isupper()])
def test_each_class_has_an_example_that_runs(name):
    check_examples(getattr(skgreedy, name).__doc__, name)


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_the_examples_of_a_page_run(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if "from onnxruntime import" in (text := path.read_text("utf-8")):
        pytest.importorskip("onnxruntime")
    check_examples(text, path.name)


def test_the_demo_prints_good_scores_at_default_settings(capsys):
    demo.main()
    rows = capsys.readouterr().out.splitlines()[3:]
    scores = [float(row.split()[-4]) for row in rows]
    assert len(scores) == 6
    # Each model is printed by its repr, which shows any setting that is not the default.
    assert all("()" in row and "=" not in row for row in rows)
    assert min(scores) > 0.9
