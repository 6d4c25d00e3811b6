"""Markdown for what tests/bench/run has saved. Figures that miss their target are in bold."""

import collections

PEERS = {"eager": "PyTorch, eager", "compiled": "PyTorch, compiled", "qdp": "QDP"}
BOUNDS = {"complex64": 5e-6, "complex128": 1e-11}
WRONG = 0.1  # no rounding explains an L2 error of this much, so such a peer's time does not count
NOISE = 1.02  # allowed on top of the gap between the two timings' quartiles


def table(head, rows):
    lines = [head, ["---"] * len(head), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def number(value):
    return f"{value:,.{2 if abs(value) < 10 else 1 if abs(value) < 100 else 0}f}"


def bold_if(missed, text):
    return f"**{text}**" if missed else text


def cell_of(result):
    return result["case"], result["dtype"], result["qubits"]


def grid(entries):
    """A case-by-n table of {(case, dtype, n): text}, with both precisions in each entry."""
    cases, dtypes, sizes = (list(dict.fromkeys(axis)) for axis in zip(*entries, strict=True))
    sizes.sort()
    rows = [
        [f"`{case}`", *(" / ".join(entries.get((case, d, n), "-") for d in dtypes) for n in sizes)]
        for case in cases
    ]
    return table([" / ".join(dtypes), *(f"n = {n}" for n in sizes)], rows)


def kernels(records):
    (document,) = records
    results = document["results"]

    def missed(result):
        return result["target"] and result["ratio"] > result["target"]

    entries = {
        cell_of(r): bold_if(missed(r), number(r["ratio"])) if r["correct"] else "WRONG"
        for r in results
    }
    yield f"Times the floor, for 2^{document['log2_amplitudes']} amplitudes."
    yield grid(entries)
    if targets := [r for r in results if r["target"]]:
        yield f"{sum(not missed(r) for r in targets)} of {len(targets)} targets are met."


def cpu_kernels(records):
    """Every case in this part has the same target."""
    (document,) = records
    return kernels([document | {"results": [r | {"target": 1.5} for r in document["results"]]}])


def is_timed(result):
    """Whether it has a time and a right result. NaN is wrong."""
    bound = BOUNDS[result["dtype"]] if result["contender"] == "qenc" else WRONG
    return "ms" in result and result["error"] <= bound


def pairs(records, peer):
    """qenc's result and the peer's, for each cell that both have."""
    ours = {cell_of(r): r for r in records if r["contender"] == "qenc" and is_timed(r)}
    theirs = [r for r in records if r["contender"] == peer and is_timed(r)]
    return [(ours[cell_of(r)], r) for r in theirs if cell_of(r) in ours]


def loses(ours, theirs):
    return ours["quartiles_ms"][0] > NOISE * theirs["quartiles_ms"][1]


def peer_table(name, timed):
    entries = {
        cell_of(theirs): bold_if(loses(ours, theirs), number(theirs["ms"] / ours["ms"]))
        + "†" * theirs["input"].startswith("host")
        for ours, theirs in timed
    }
    errors = {d: [r["error"] for _, r in timed if r["dtype"] == d] for d in BOUNDS}
    worst = " and ".join(f"{max(found):.0e} in {d}" for d, found in errors.items() if found)
    note = " † marks input from the host." * any("†" in text for text in entries.values())
    yield f"{name}: how many times qenc's time. Its worst error is {worst}.{note}"
    yield grid(entries)


def gaps(records):
    reasons = collections.defaultdict(list)
    for r in records:
        if not is_timed(r):
            reason = r.get("skipped") or r.get("failed") or "its result is wrong"
            reasons[r["contender"], " ".join(reason.split())[:160]].append(cell_of(r))
    return "\n".join(
        f"- Not measured, {PEERS.get(contender, contender)}, {len(cells)} of the cells, such as "
        f"{' '.join(map(str, cells[0]))}: {reason}"
        for (contender, reason), cells in reasons.items()
    )


def peers(records):
    records = sorted(records, key=lambda r: (r["dtype"] != "complex64", r["case"]))
    ours = [r for r in records if r["contender"] == "qenc" and is_timed(r)]
    if ours:
        yield "qenc: ms for one call from Python, embedded, on input that is on the device."
        yield grid({cell_of(r): number(r["ms"]) for r in ours})
    compared = []
    for peer, name in PEERS.items():
        if timed := pairs(records, peer):
            yield from peer_table(name, timed)
            compared += timed
    lost = sum(loses(*pair) for pair in compared)
    verdict = "not measured" if not compared else "MISSED" if lost else "met"
    yield (
        f"No cell is slower than QDP or PyTorch by more than the noise: {verdict}. qenc loses "
        f"{lost} of {len(compared)} comparisons; to lose, its lower quartile must be over "
        f"{NOISE} times the peer's upper one."
    )
    yield gaps(records)


def compiled(records):
    left = collections.Counter(r.get("skipped") or r.get("failed") for r in records)
    yield f"{left.pop(None, 0)} cells were newly compiled."
    yield "\n".join(f"- {count} were not: {reason}" for reason, count in left.items())


def figures(records):
    def row(figure):
        if "value" not in figure:
            return figure["name"], f"not measured: {figure.get('skipped') or figure['failed']}", ""
        value = f"{number(figure['value'])} {figure['unit']}"
        return figure["name"], bold_if(figure["missed"], value), figure["target"]

    yield table(["figure", "measured", "target"], map(row, records))


def text(lines):
    yield "\n".join(["```", *lines, "```"])


def describe(machine):
    versions = ", ".join(f"{name} {version}" for name, version in machine["versions"].items())
    hardware = [machine["gpu"], f"{machine['cores']} cores of {machine['cpu']}"]
    return f"{machine['date']}; {'; '.join(filter(None, hardware))}; {versions}."
