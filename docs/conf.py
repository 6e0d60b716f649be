"""Sphinx settings. Build with `make docs`."""

import shutil
from pathlib import Path

import skpacbayes

project = "skpacbayes"
release = skpacbayes.__version__
copyright = "2026, the skpacbayes developers"

extensions = ["myst_nb", "numpydoc", "sphinx.ext.autodoc", "sphinx.ext.viewcode"]
exclude_patterns = ["generated/*.md"]
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
default_role = "py:obj"
autodoc_member_order = "bysource"
autodoc_typehints = "none"
numpydoc_show_class_members = False

# Sphinx reads only what lies under docs/, so the notebooks and their links move there.
here = Path(__file__).parent
shutil.rmtree(here / "notebooks", ignore_errors=True)
(here / "notebooks").mkdir()
for notebook in here.parent.glob("notebooks/*.ipynb"):
    content = notebook.read_bytes().replace(b"](../docs/", b"](../")
    (here / "notebooks" / notebook.name).write_bytes(content)
nb_execution_mode = "off"  # they are stored with their output

html_theme = "pydata_sphinx_theme"
html_title = "skpacbayes"
html_sidebars = {
    page: []
    for page in (
        "quickstart",
        "glossary",
        "theory",
        "benchmarks",
        "papers",
        "reference",
        "changelog",
        "contributing",
    )
}
html_static_path = ["_static"]
html_css_files = ["cards.css"]
