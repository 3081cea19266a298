"""Sphinx settings. The build needs no network."""

import re

import skgreedy

project = "skgreedy"
release = version = skgreedy.__version__

extensions = [
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "numpydoc",
    "sphinx_gallery.gen_gallery",
]
exclude_patterns = ["_build", "_templates", "examples"]
templates_path = ["_templates"]
default_role = "literal"

autodoc_default_options = {"members": True, "inherited-members": True}
autodoc_typehints = "none"
numpydoc_show_class_members = False

sphinx_gallery_conf = {
    "examples_dirs": "examples",
    "gallery_dirs": "gallery",
    "within_subsection_order": "FileNameSortKey",
    "download_all_examples": False,
    "abort_on_example_error": True,
    "capture_repr": (),
    "write_computation_times": False,
}

html_show_copyright = False
html_theme_options = {
    "description": "Scikit-learn models that grow until they are good enough",
    "page_width": "1140px",
    "sidebar_width": "240px",
}


def _skip_what_scikit_learn_documents(app, what, name, member, skip, options):
    """Leave out inherited methods, whose docstrings link to labels in scikit-learn's manual."""
    function = getattr(member, "fget", member)
    return True if (getattr(function, "__module__", None) or "").startswith("sklearn.") else None


def _keep_shapes_plain(app, what, name, member, options, lines):
    """Stop a shape such as (n, *input_shape_) from being read as emphasis and a link."""
    markup = r"(`+).*?\1|(?P<plain>(?<=[a-z])_(?=[,)\[])|(?<=, )\*(?=\w+\)))"
    for number, line in enumerate(lines):
        if line.strip() == ".. rubric:: Examples":
            break
        lines[number] = re.sub(markup, lambda m: "\\" + m[0] if m["plain"] else m[0], line)


def setup(app):
    app.connect("autodoc-process-docstring", _keep_shapes_plain, priority=600)  # After numpydoc.
    app.connect("autodoc-skip-member", _skip_what_scikit_learn_documents)
