"""Puts benchmarks' rows into docs/performance.md, and draws the plots from the page's tables.

Usage: publish.py ROWS.jsonl...
Each benchmark has a section, which is replaced whole; the sections of the others stay.
"""

import ast
import contextlib
import json
import re
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
PAGE = HERE.parents[1] / "docs/performance.md"
END = "<!-- end of the benchmarks -->"
HEAD = "| work | kerncache | beside | its figure | ratio | target |\n" + "| --- " * 6 + "|\n"
TARGET_ROW = re.compile(r"^\| (.*?) \|.*?\| (.*?) \|.*?\| ([\d.e-]+) \| ([≤≥]) ([\d.e-]+)", re.M)
SECONDS_ROW = re.compile(r"^\| (.*?)(?: \(.*\))? \| ([\d.]+) s \|.*?\| ([\d.]+) s \|", re.M)

# For the README's chart: each job's row for a cold plain run, and for the next node.
FIRST_STEPS = {
    "Llama step, torch.compile": ("the Llama, cold", "the Llama, next node"),
    "Triton matmul, autotuned": ("the matmul, cold", "the matmul, next node"),
    "CuPy filters": ("the CuPy job, cold", "on the next node"),
    "FlashInfer attention": (
        "FlashInfer's first attention call, cold",
        "FlashInfer's first attention call on the next node",
    ),
}
BLUE, RED = "#2b7bba", "#d1495b"


def figure(number):
    return f"{number:,.0f}" if number >= 1000 else f"{number:.3g}"


def table_row(row):
    ratio = row["ours"] / row["peer"]
    target = ""
    if row["at_most"] is not None:
        target = f"≤ {row['at_most']:.3g}" + (", **missed**" if ratio > row["at_most"] else "")
    elif row["at_least"] is not None:
        target = f"≥ {row['at_least']:.3g}" + (", **missed**" if ratio < row["at_least"] else "")
    cells = [
        row["work"] + (f" ({row['note']})" if row["note"] else ""),
        f"{figure(row['ours'])} {row['unit']}".strip(),
        row["peer_name"],
        f"{figure(row['peer'])} {row['unit']}".strip(),
        f"{ratio:.3g}",
        target,
    ]
    return "| " + " | ".join(cells) + " |\n"


def section(name, rows):
    method = ast.get_docstring(ast.parse((HERE / f"{name}.py").read_text()))
    machines = "; ".join(dict.fromkeys(row["machine"] for row in rows))
    table = HEAD + "".join(map(table_row, rows))
    return f"### `{name}`\n\n{method}\n\nMeasured on {machines}.\n\n{table}\n"


def with_section(page, name, text):
    old = re.search(rf"^### `{name}`\n.*?(?=^### |^{END})", page, re.M | re.S)
    start, end = old.span() if old else (page.index(END),) * 2
    return page[:start] + text + page[end:]


def margins(page):
    """For each row with a target: its label, and by what factor it does better than that."""
    for work, peer, ratio, sense, target in TARGET_ROW.findall(page):
        label = re.sub(r" \(.*\)$|`", "", work) + " / " + peer.replace("`", "")
        if float(ratio) > 0:
            margin = float(target) / float(ratio)
            yield label, margin if sense == "≤" else 1 / margin


@contextlib.contextmanager
def drawing(path, size, font_size):
    import matplotlib.pyplot as plt

    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "", "font.size": font_size})
    canvas, axes = plt.subplots(figsize=size, layout="constrained")
    yield axes
    canvas.savefig(path, metadata={"Date": None, "Creator": None})


def plot_first_steps(axes, page):
    seconds = {work: (float(ours), float(peer)) for work, ours, peer in SECONDS_ROW.findall(page)}
    plain = [seconds[cold][1] for cold, _ in FIRST_STEPS.values()]
    ours = [seconds[fresh][0] for _, fresh in FIRST_STEPS.values()]
    for shift, times, label, colour in (
        (-0.2, plain, "plain", "#999"),
        (0.2, ours, "kerncache", BLUE),
    ):
        places = [place + shift for place in range(len(times))]
        axes.bar_label(axes.barh(places, times, 0.4, label=label, color=colour), fmt=" %.1f")
    axes.set_yticks(range(len(FIRST_STEPS)), FIRST_STEPS)
    axes.set_xlabel("seconds to the first result on a fresh node")
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)


def plot_margins(axes, labels, factors):
    colours = [BLUE if factor >= 1 else RED for factor in factors]
    axes.barh(range(len(labels)), [factor - 1 for factor in factors], left=1, color=colours)
    axes.set_yticks(range(len(labels)), labels)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(xscale="log", ylim=(len(labels), -1), xlabel="times better than the target")
    axes.xaxis.set_major_formatter("{x:g}×")


def main():
    rows = [
        json.loads(line) for path in sys.argv[1:] for line in Path(path).read_text().splitlines()
    ]
    page = PAGE.read_text()
    for name in dict.fromkeys(row["benchmark"] for row in rows):
        text = section(name, [row for row in rows if row["benchmark"] == name])
        page = with_section(page, name, text)
        print(text)
    PAGE.write_text(page)
    labels, factors = zip(*margins(page))
    with drawing(PAGE.with_suffix(".svg"), (10, 0.8 + 0.17 * len(labels)), 8) as axes:
        plot_margins(axes, labels, factors)
    with drawing(PAGE.with_name("first-step.svg"), (7, 2.8), 10) as axes:
        plot_first_steps(axes, page)


if __name__ == "__main__":
    main()
