"""Run the notebooks, and store their output or check that the stored output is not stale."""

import argparse
import base64
import difflib
import io
import os
import re
from pathlib import Path

import nbclient
import nbformat
from PIL import Image

FOLDER = Path(__file__).parent
MARKUP = re.compile(r"<style.*?</style>|<[^>]*>", re.DOTALL)
NUMBER = re.compile(r"\d[\d,]*(?:\.\d+)?")
# Training amplifies rounding, so on another processor most figures move a little, and a few a lot.
FAR_APART, SHARE_THAT_MAY_MOVE = 1.5, 0.2


def executed(path):
    notebook = nbformat.read(path, as_version=4)
    nbclient.execute(notebook, timeout=600, record_timing=False, coalesce_streams=True)
    notebook.metadata.language_info = {"name": "python"}  # without this machine's version
    return notebook


def outputs_of(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def text_of(notebook):
    """Return all that a reader sees of the output, but for its pictures."""
    texts = []
    for output in outputs_of(notebook):
        if output.output_type == "stream":
            texts.append(output.text)
        elif "text/html" in output.data:
            texts.append(MARKUP.sub(" ", output.data["text/html"]))
        else:
            texts.append(output.data["text/plain"])
    return "\n".join(texts)


def words_in(text):
    """Leave out all that holds a digit, as figures and fingerprints do, and a table's rules."""
    return [word for word in text.split() if re.fullmatch(r"\D*[a-zA-Z]\D*", word)]


def numbers_in(text):
    without_fingerprints = re.sub(r"\b[0-9a-f]{12,}\b", "", text)
    return [float(number.replace(",", "")) for number in NUMBER.findall(without_fingerprints)]


def staleness(stored, fresh):
    """Say how two printed outputs differ by more than rounding explains, or return None."""
    if (old := words_in(stored)) != (new := words_in(fresh)):
        changes = difflib.unified_diff(old, new, n=3, lineterm="")
        return "its words have changed: " + " ".join(list(changes)[3:30])
    # A report repeats its bound, which should count once.
    pairs = sorted(set(zip(numbers_in(stored), numbers_in(fresh), strict=False)))
    moved = [pair for pair in pairs if max(pair) > FAR_APART * min(pair)]
    if len(moved) > SHARE_THAT_MAY_MOVE * len(pairs):
        return f"{len(moved)} of {len(pairs)} figures have moved, such as {moved[0]}"
    return None


def shrink_pictures(notebook):
    """Give each picture a palette, which makes it about a third as large."""
    for data in (output.get("data", {}) for output in outputs_of(notebook)):
        if "image/png" in data:
            picture = Image.open(io.BytesIO(base64.b64decode(data["image/png"])))
            file = io.BytesIO()
            picture.quantize(64).save(file, "png", optimize=True)
            data["image/png"] = base64.b64encode(file.getvalue()).decode()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, default=sorted(FOLDER.glob("*.ipynb")))
    parser.add_argument("--check", action="store_true", help="store nothing, and fail if stale")
    args = parser.parse_args()
    faults = []
    for path in args.paths:
        if "mnist" in path.name and "MNIST_FOLDER" not in os.environ:
            print(f"{path.name}: skipped, as MNIST_FOLDER is not set", flush=True)
            continue
        print(f"{path.name}: running", flush=True)
        fresh = executed(path)
        if not args.check:
            shrink_pictures(fresh)
            nbformat.write(fresh, path)
        elif fault := staleness(text_of(nbformat.read(path, as_version=4)), text_of(fresh)):
            faults.append(f"{path.name} is stale: {fault}.")
    if faults:
        raise SystemExit("\n".join([*faults, "Run `make notebooks`, and commit the result."]))


if __name__ == "__main__":
    main()
