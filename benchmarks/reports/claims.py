"""What the guarantees cost, and how often they fail."""

import numpy as np

from .cells import markdown, part, up

CONTROLLERS = {
    "ours": "ours",
    "ours on boosting": "ours, on boosting",
    "mapie": "MAPIE",
    "mapie tuned": "MAPIE, tuned",
}


def _specificities(results):
    def cell(r, who):
        refusals = r[f"{who}, refusals"]
        return f"{r[who]:.3f}" + (f" ({refusals})" if refusals else "")

    rows = [
        [name, f"{r['positives']:,}", *(cell(r, who) for who in CONTROLLERS)]
        for name, r in results.items()
    ]
    medians = [f"**{np.median([r[who] for r in results.values()]):.3f}**" for who in CONTROLLERS]
    header = ["specificity at a recall of 90%", "positives", *CONTROLLERS.values()]
    return markdown(header, [*rows, ["**median**", "", *medians]])


def _subjects(results):
    def cell(r, way):
        bounds = f"{up(r[f'{way}, subjects'])} / {up(r[f'{way}, one row each'])}"
        return f"{bounds} (**{r[f'{way}, ratio']:.2f}**)"

    rows = [
        [r["settings"]["error"], r["settings"]["correlation"], cell(r, "holdout"), cell(r, "fit")]
        for r in results.values()
    ]
    return markdown(["subjects' error", "correlation", "`holdout=True`", "`fit`, `certify`"], rows)


def _delays(results):
    rows = []
    for r in results.values():
        s = r["settings"]
        before = f"{s['n_good']:,} rows at {s['good_error']:.0%}" if s["n_good"] else "no rows"
        delays = (f"{r[key]:,.0f}" for key in ("median", "90%"))
        rows.append([before, f"{s['bad_error']:.0%}", *delays, f"{r['early']:.1%}"])
    header = ["monitor, before the shift", "error after it", "median delay", "90% within"]
    return markdown([*header, "early alarms"], rows)


def guarantees(results):
    parts = {"recall-": _specificities, "subjects-": _subjects, "monitor-": _delays}
    return "\n\n".join(table(part(results, prefix)) for prefix, table in parts.items())


def coverage(results):
    cases = [r for r in results.values() if "risk" in r["settings"]]
    models = _model_coverage([r for r in results.values() if r not in cases])
    return f"{models}\n\n{_risk_coverage(cases)}" if cases else models


def _risk_coverage(results):
    def failures(r, who):
        keys = [f"{who}false at {delta}" for delta in (0.05, 0.3)]
        return " / ".join(f"{r[key]:.1%}" for key in keys) if keys[0] in r else "–"

    rows = []
    for r in results:
        s = r["settings"]
        risk = s["risk"] + (", minus a baseline's" if s["paired"] else "")
        figures = failures(r, ""), failures(r, "bootstrap "), f"{r['refused at 0.05']:.1%}"
        within = "yes" if r["consistent"] else "**no**"
        rows.append([risk, s["model"], s["data"], s["n"], s["n_trials"], *figures, within])
    header = ["risk", "from", "population", "n", "samples", "false at δ = 0.05 / 0.3"]
    return markdown([*header, "the bootstrap's", "refused at δ = 0.05", "within δ"], sorted(rows))


def _model_coverage(results):
    rows = []
    for r in sorted(
        results,
        key=lambda r: [r["settings"][key] for key in ("leak", "data", "use", "model", "n")],
    ):
        s = r["settings"]
        model = f"**leak:** {s['model']}" if s["leak"] else s["model"]
        use = s["use"] + (", 7 risks" if s["all_risks"] else "")
        keys = "false at 0.05", "false at 0.3", "refused at 0.05", "flagged"
        shares = [f"{r[key]:.1%}" for key in keys]
        rows.append(
            [
                model,
                use,
                s["data"],
                s["n"],
                s["n_trials"],
                *shares,
                "yes" if r["consistent"] else "**no**",
            ]
        )
    header = [
        "model",
        "call",
        "population",
        "n",
        "samples",
        "false at δ = 0.05",
        "false at δ = 0.3",
        "refused at δ = 0.05",
        "flagged",
        "within δ",
    ]
    return markdown(header, rows)


def margins(results):
    rows = [
        [
            r["settings"]["case"],
            f"{r['observed']:.3f}",
            up(r["bound"]),
            f"**{r['multiple']:.2f}**",
            f"{r['seconds']:.2f}",
        ]
        for r in part(results, "margin-").values()
    ]
    times = [
        [
            r["settings"]["case"],
            f"{r['settings']['n']:,}",
            f"{r['seconds']:.2f}",
            f"{r['seconds'] / r['peer_seconds']:.1f}",
            f"{r['bytes_a_row']:.0f}",
        ]
        for r in part(results, "speed-").values()
    ]
    tables = (
        markdown(["risk", "observed", "bound", "margin ÷ the normal interval's", "seconds"], rows),
        markdown(["call", "rows", "seconds", "÷ measuring alone", "peak bytes a row"], times),
    )
    return "\n\n".join(tables)


def false_alarms(results):
    rows = [
        [r["settings"]["check"], f"{r['settings']['trials']:,}", r["violations"], r["warnings"]]
        for r in results.values()
    ]
    return markdown(["check", "honest samples", "marked or refused", "warned of"], rows)
