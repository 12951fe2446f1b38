"""Sphinx's settings. `make docs` builds the manual into site/."""

from distml import __version__

project = "distml"
release = __version__

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
html_title = f"distml {release}"
html_show_copyright = False

highlight_language = "text"  # indented blocks are formulas
default_role = "literal"  # backticks in a docstring mean what they do in Markdown
myst_heading_anchors = 3

autodoc_typehints = "none"  # the docstrings give types, with shapes
napoleon_custom_sections = [("Attributes", "params_style")]
napoleon_use_param = False
napoleon_use_rtype = False
toc_object_entries_show_parents = "hide"


def skip_scikit_learn(app, what, name, member, skip, options):
    """Leave the methods that estimators inherit from scikit-learn to its own manual."""
    return str(getattr(member, "__module__", "")).startswith("sklearn") or None


def setup(app):
    app.connect("autodoc-skip-member", skip_scikit_learn)
