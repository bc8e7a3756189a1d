"""Turns measurements into Markdown tables and a chart."""

import statistics

TITLES = {
    "fused": "Fused kernels",
    "products": "Products",
    "memory": "Memory",
    "backward": "Gradients",
}
PROGRAM_CONTENDERS = ("kdsl", "baseline", "Numba", "C", "ISPC")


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


def speedups(rows, peer):
    """For each program that both ran, how many times faster kdsl is than the peer."""
    pairs = {row["name"]: row["times"] for row in rows if {"kdsl", peer} <= row["times"].keys()}
    return {name: times[peer] / times["kdsl"] for name, times in pairs.items()}


def programs_table(threads, rows):
    names = [name for name in PROGRAM_CONTENDERS if any(name in row["times"] for row in rows)]
    ratios = {name: found for name in names if name != "kdsl" and (found := speedups(rows, name))}
    lines = [
        [
            row["name"],
            *(duration(row["times"][name]) if name in row["times"] else "" for name in names),
            *(f"{of[row['name']]:.2f}x" if row["name"] in of else "" for of in ratios.values()),
        ]
        for row in rows
    ]
    means = [f"**{statistics.geometric_mean(of.values()):.2f}x**" for of in ratios.values()]
    lines.append(["**Geometric mean**", *[""] * len(names), *means])
    header = ["Program", *names, *(f"Against {name}" for name in ratios)]
    return f"### Programs, {threads_label(threads)}\n\n{table(header, lines)}\n"


def loop_tolls(rows):
    """For each program in two forms, the time of its loops over that of its whole tensors."""
    own = {row["name"]: row["times"]["kdsl"] for row in rows if "kdsl" in row["times"]}
    stems = [name.removesuffix("_loops") for name in own if name.endswith("_loops")]
    return {stem: own[f"{stem}_loops"] / own[f"{stem}_tensors"] for stem in stems}


def goal_cells(ratios, kind, goal):
    """The mean, least or greatest of some ratios, and how it stands to its goal."""
    if kind == "mean":
        mean = statistics.geometric_mean(ratios.values())
        return [f"{mean:.2f}x", f"{goal}x or more", "met" if mean >= goal else "MISSED"]
    sign, side = (1, "more") if kind == "least" else (-1, "less")
    worst = min(ratios, key=lambda name: sign * ratios[name])
    misses = sum(sign * ratio < sign * goal for ratio in ratios.values())
    verdict = f"MISSED by {misses} of {len(ratios)}" if misses else "met"
    return [f"{ratios[worst]:.2f}x ({worst})", f"{goal}x or {side}", verdict]


def programs_goals(results):
    lines = [
        [what, str(threads), *goal_cells(ratios, kind, goal)]
        for threads, rows in results.items()
        for what, ratios, kind, goal in (
            ("Against Numba, geometric mean", speedups(rows, "Numba"), "mean", 3),
            ("Against Numba, the worst", speedups(rows, "Numba"), "least", 0.95),
            ("Against ISPC, geometric mean", speedups(rows, "ISPC"), "mean", 1),
            ("Time of loops over whole tensors, the worst", loop_tolls(rows), "greatest", 1.25),
        )
        if ratios
    ]
    header = ["What", "Threads", "Measured", "Goal", ""]
    return f"### The programs' goals\n\n{table(header, lines)}\n" if lines else ""


def library_cells(row):
    peer, time, ratio = fastest_peer(row)
    verdict = " MISSED" if ratio < (row["goal"] or 0) else ""
    return [duration(row["times"]["kdsl"]), f"{peer} {duration(time)}", f"{ratio:.2f}x{verdict}"]


def library_table(results):
    header = ["Function", "Goal"]
    for threads in results:
        header += [f"kdsl, {threads_label(threads)}", "Fastest peer", "Ratio"]
    lines = [
        [rows[0]["name"], f"{rows[0]['goal']:.3g}x" if rows[0]["goal"] else ""]
        + [cell for row in rows for cell in library_cells(row)]
        for rows in zip(*results.values(), strict=True)
        if is_race(rows[0])
    ]
    return f"### The library\n\n{table(header, lines)}\n" if lines else ""


def tables(results, programs, library, overheads):
    text = "".join(group_table(results, group) for group in TITLES)
    text += "".join(programs_table(threads, rows) for threads, rows in programs.items() if rows)
    text += programs_goals(programs) + library_table(library)
    if any(results.values()):
        text += limits(results)
    if overheads:
        lines = [[name, duration(time)] for name, time in overheads.items()]
        text += f"### Overheads\n\n{table(['What', 'Time'], lines)}"
    return text


def chart(results, path):
    """One bar for each workload and thread count: how many times faster than the fastest peer."""
    import matplotlib.figure  # It takes as long to load as a program does to time.

    races = {threads: [row for row in rows if is_race(row)] for threads, rows in results.items()}
    names = [row["name"] for row in next(iter(races.values()))]
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "kdsl", "font.size": 9})
    figure = matplotlib.figure.Figure(figsize=(8, 0.9 + 0.24 * len(names)), layout="constrained")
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
