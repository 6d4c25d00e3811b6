"""The chart: for each encoding, every contender's time beside the floor, in complex64."""

from matplotlib.figure import Figure

import tables

LINES = {
    "qdp": ("#009e73", "^"),
    "eager": ("#e69f00", "s"),
    "compiled": ("#cc79a7", "D"),
    "qenc": ("#0060b0", "o"),
}
CASES = ["amplitude", "amplitude-padded", "basis", "angle", "phase", "iqp-z", "iqp", "qiskit-zz"]


def series(results, case, field):
    chosen = [r for r in results if r["case"] == case and r["dtype"] == "complex64"]
    chosen.sort(key=lambda r: r["qubits"])
    return [r["qubits"] for r in chosen], [r[field] for r in chosen]


def draw(path, peers, kernels):
    """`peers` is the record of that part, and `kernels` that of its own or None."""
    timed = [r for r in peers["records"] if tables.is_timed(r)]
    floors = kernels["records"][0]["results"] if kernels else []
    figure = Figure(figsize=(11, 6), layout="constrained")
    panels = figure.subplots(2, 4, sharex=True, sharey=True).flat
    for case, axes in zip(CASES, panels, strict=True):
        for name, (colour, marker) in LINES.items():
            points = series([r for r in timed if r["contender"] == name], case, "ms")
            style = {"color": colour, "marker": marker, "markersize": 4}
            width = 2.5 if name == "qenc" else 1.2
            axes.plot(*points, linewidth=width, label=tables.PEERS.get(name, name), **style)
        axes.plot(*series(floors, case, "floor_ms"), "k--", linewidth=1, label="floor")
        from_host = any(r["case"] == case and r["input"].startswith("host") for r in timed)
        title = case + " (QDP's input on the host)" * from_host
        axes.set_title(title, fontsize="medium")
        axes.set(yscale="log", xticks=range(4, 28, 4))
        axes.yaxis.set_major_formatter("{x:g}")
        axes.grid(axis="y", which="both", color="0.92")
        axes.spines[["top", "right"]].set_visible(False)
    for axes in figure.axes[4:]:
        axes.set_xlabel("qubits")
    figure.supylabel("ms a call; lower is faster", fontsize="medium")
    size = (timed[0]["rows"] << timed[0]["qubits"]).bit_length() - 1
    device = (peers["machine"]["gpu"] or peers["machine"]["cpu"]).split(",")[0]
    figure.suptitle(f"Encoding $2^{{{size}}}$ complex64 amplitudes, {device}")
    legend = [items[::-1] for items in axes.get_legend_handles_labels()]
    figure.legend(*legend, loc="outside lower center", ncols=5, frameon=False)
    figure.savefig(path, dpi=110)
