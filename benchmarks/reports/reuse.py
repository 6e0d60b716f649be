"""What a model's memory of its rows gives away, and what it misses."""

from .cells import markdown, part, up


def reuse(results):
    found = results["disclosure"]
    guesses = [
        ["whether a known row was a training row", f"{found['member']:.0%}", "50%"],
        ["a training row's yes/no column, given its others", f"{found['secret']:.0%}", "50%"],
        [
            "a six-digit ID among 150, from those that fit the bits",
            f"{found['listed']:.2%}",
            "0.015%",
        ],
    ]
    overlaps = [
        [
            f"{int(n):,}",
            up(r["honest"]),
            f"{r['half']} ({up(r['at_half'])})",
            f"{r['nearly_always'] - 1} ({up(r['at_most'])})",
        ]
        for n, r in part(results, "overlap-").items()
    ]
    missed = ["missed half of the time (bound)", "most that are missed 5% of the time (bound)"]
    return "\n\n".join(
        [
            markdown(["the best guess at", "is right", "without the model"], guesses),
            markdown(["rows in the sample", "bound if all are fresh", *missed], overlaps),
        ]
    )
