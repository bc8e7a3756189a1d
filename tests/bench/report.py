"""Turns measurements into Markdown tables and a chart."""

import statistics

import matplotlib
from matplotlib.figure import Figure

TITLES = {
    "fused": "Fused kernels",
    "products": "Products",
    "memory": "Memory",
    "backward": "Gradients",
}


def duration(seconds):
    for unit, size in (("s", 1), ("ms", 1e-3), ("us", 1e-6), ("ns", 1e-9)):
        if seconds >= size * 0.9995 or unit == "ns":
            return f"{seconds / size:.3g} {unit}"


def threads_label(threads):
    return f"{threads} thread{'s' * (threads > 1)}"


def fastest_peer(row):
    peers = {name: time for name, time in row["times"].items() if name != "kdsl"}
    name = min(peers, key=peers.get)
    return name, peers[name], peers[name] / row["times"]["kdsl"]


def is_race(row):
    return "kdsl" in row["times"] and len(row["times"]) > 1


def table(header, rows):
    lines = [header, ["---"] + ["---:"] * (len(header) - 1), *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def group_table(results, group):
    header, columns = ["Workload"], []
    for threads, rows in results.items():
        rows = [row for row in rows if row["group"] == group and is_race(row)]
        if not rows:
            return ""
        header += [
            f"kdsl, {threads_label(threads)}",
            "Of limit",
            "Fastest peer",
            "Ratio",
        ]
        cells = []
        for row in rows:
            own, (peer, time, ratio) = row["times"]["kdsl"], fastest_peer(row)
            share = f"{row['limit'] / own:.0%} {row['bound']}"
            cells.append([duration(own), share, f"{peer} {duration(time)}", f"{ratio:.2f}x"])
        mean = statistics.geometric_mean(fastest_peer(row)[2] for row in rows)
        columns.append([*cells, ["", "", "", f"**{mean:.2f}x**"]])
        names = [row["name"] for row in rows] + ["**Geometric mean**"]
    lines = [
        [name, *(cell for part in parts for cell in part)]
        for name, *parts in zip(names, *columns, strict=True)
    ]
    return f"### {TITLES[group]}\n\n{table(header, lines)}\n"


def limits(results):
    lines = []
    for threads, rows in results.items():
        peaks = [row["flops"] / row["limit"] for row in rows if row["flops"]]
        cells = [f"{max(peaks) / 1e9:.0f} GFLOP/s" if peaks else ""]
        for word, megabytes in (("sum", 256), ("full", 256), ("copy", 512)):
            times = [row["limit"] for row in rows if row["name"] == f"{word} 256 MB"]
            cells.append(f"{(megabytes << 20) / times[0] / 1e9:.1f} GB/s" if times else "")
        lines.append([str(threads), *cells])
    return (
        f"### The machine's limits\n\n{table(['Threads', 'FMA', 'Read', 'Fill', 'Copy'], lines)}\n"
    )


def tables(results, overheads):
    text = "".join(group_table(results, group) for group in TITLES) + limits(results)
    if overheads:
        lines = [[name, duration(time)] for name, time in overheads.items()]
        text += f"### Overheads\n\n{table(['What', 'Time'], lines)}"
    return text


def chart(results, path):
    """One bar for each workload and thread count: how many times faster than the fastest peer."""
    races = {threads: [row for row in rows if is_race(row)] for threads, rows in results.items()}
    names = [row["name"] for row in next(iter(races.values()))]
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "kdsl", "font.size": 9})
    figure = Figure(figsize=(8, 0.9 + 0.24 * len(names)), layout="constrained")
    axes = figure.subplots()
    height = 0.8 / len(races)
    for number, (threads, rows) in enumerate(races.items()):
        places = [i - 0.4 + (number + 0.5) * height for i in range(len(rows))]
        label = threads_label(threads)
        colour = ("#2563eb", "#93c5fd")[number % 2]
        axes.barh(places, [fastest_peer(row)[2] for row in rows], height, label=label, color=colour)
    axes.axvline(1, color="#111827", linewidth=1)
    axes.set_yticks(range(len(names)), names)
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.set_title("kdsl's speed over the fastest of PyTorch, XLA, OpenBLAS, Halide and C")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="center right")
    figure.savefig(path, metadata={"Date": None, "Creator": None})
