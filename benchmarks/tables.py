"""Write the docs' tables and figures from the saved results."""

import argparse
from pathlib import Path

from . import common
from .reports import claims, cross_validation, fine_tuning, models, regression, reproductions, reuse

GENERATED = Path(__file__).parents[1] / "docs" / "generated"
STUDIES = {
    "dziugaite-roy": reproductions.dziugaite_roy,
    "xin": reproductions.xin,
    "rivals": models.rivals,
    "unseen": models.unseen,
    "cross-validation": cross_validation.cross_validation,
    "regression": regression.regression,
    "speed": models.speed,
    "pretrained": fine_tuning.pretrained,
    "margins": claims.margins,
    "tightness": models.tightness,
    "images": models.images,
    "scale": models.scale,
    "deployment": models.deployment,
    "guarantees": claims.guarantees,
    "coverage": claims.coverage,
    "split-coverage": cross_validation.split_coverage,
    "false-alarms": claims.false_alarms,
    "reuse": reuse.reuse,
}


def render(study, folder=common.RESULTS):
    results = common.load_results(study, folder)
    wording = "an {cpu} ({threads} of {cores} cores), torch {torch}, scikit-learn {scikit-learn}"
    machines = sorted({wording.format(**result["machine"]) for result in results.values()})
    origin = f"Measured on {'; '.join(machines)}, at {common.commits(results)}."
    return f"{STUDIES[study](results)}\n\n{origin}\n"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=Path, default=common.RESULTS)
    folder = parser.parse_args().results
    GENERATED.mkdir(exist_ok=True)
    for study in STUDIES:
        if common.load_results(study, folder):
            (GENERATED / f"{study}.md").write_text(render(study, folder), encoding="utf-8")
    if {"base-report", "base-sound"} <= set(xin := common.load_results("xin", folder)):
        reproductions.draw_xins_figures(xin, GENERATED / "xin.png")


if __name__ == "__main__":
    main()
