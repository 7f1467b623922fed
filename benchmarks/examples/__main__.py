"""Times every example at its own size and with about 100 times as many data, beside CVXPY or SciPy.

All run with their default options, and building the model is timed. Where a file asks for several starts, a local
method of SciPy's gets as many. The goal is to be no slower than the peer by more than a tenth or 5 ms.
"""

import argparse
import math
from statistics import geometric_mean

from benchmarks.examples import ENTRIES
from benchmarks.examples.entry import PATHS
from benchmarks.examples.roads import SIZES, by_command, prepare
from benchmarks.harness import SOLVED, engines, preloaded, print_row, within

OURS = {"solve": "po.solve", "model": "po.Model()", "command": "the command"}
HEADINGS = "peer", "peer, ms", "po.solve over peer", "met", "objective", "answers"


def agree(a, b):
    """To the default tolerance of the loosest peers."""
    return math.isclose(a, b, rel_tol=1e-4, abs_tol=1e-6)


def faults(timings):
    """Of ours. Every road is held to the objective of the first."""
    first = timings["solve"].answer
    for road, timing in timings.items():
        if road == "peer":
            continue
        if not timing.answer:
            yield f"{OURS[road]}: {timing.failure or 'over'}"
        elif timing.answer.status not in SOLVED:
            yield f"{OURS[road]}: status {timing.answer.status}"
        elif first and not agree(timing.answer.objective, first.objective):
            yield f"{OURS[road]}: objective {timing.answer.objective:.7g}"


def verdict(entry, ours, peer):
    if not peer:
        return ""
    if not peer.answer:
        return f"peer failed ({peer.failure})" if peer.failure else "peer over"
    if not ours.answer:
        return ""
    mine, theirs = ours.answer.objective, peer.answer.objective
    if agree(mine, theirs):
        return "agree"
    # A peer can also look better by violating a constraint.
    better = theirs > mine if entry.maximises else theirs < mine
    return f"{'PEER BETTER' if better else 'peer less accurate'}: {theirs:.7g}"


def misses(ours, peer):
    if not peer or not peer.answer:
        return False
    return not ours.answer or ours.answer.status not in SOLVED or ours.seconds > allowed(peer)


def allowed(peer):
    return max(1.1 * peer.seconds, peer.seconds + 0.005)


def summarise(rows):
    print(f"\n{len(rows)} rows, {sum('peer' not in timings for timings, _ in rows.values())} of them with no peer.")
    for word in ("agree", "peer less accurate", "PEER BETTER", "peer over", "peer failed"):
        print(f"- {word}: {sum(said.startswith(word) for _, said in rows.values())}")
    for road in ("solve", "model"):
        races = [(label, each[road], each["peer"], said) for label, (each, said) in rows.items() if "peer" in each]
        ratios = [ours.seconds / peer.seconds for _, ours, peer, _ in races if ours.answer and peer.answer]
        missed = [race for race in races if misses(*race[1:3])]
        mean = f"{geometric_mean(ratios):.2f}" if ratios else "no"
        print(f"\n{OURS[road]} takes {mean} times the peer's time: the geometric mean of {len(ratios)} rows that both")
        print(f"finished. {len(missed)} miss the goal.")
        for label, ours, peer, said in sorted(missed, key=lambda race: race[2].seconds / race[1].seconds):
            print(f"- {label}: {ours} against {peer} ms, {ours.seconds / peer.seconds:.2f}× ({said or 'no answer'})")
    unsound = {label: found for label, (timings, _) in rows.items() if (found := "; ".join(faults(timings)))}
    print(f"\n{len(unsound)} rows where a road of ours did not solve the model, or differs from po.solve.")
    for label, found in unsound.items():
        print(f"- {label}: {found}")


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.examples", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="an example or a folder of them; all by default")
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="seeds the data")
    parser.add_argument("--size", choices=SIZES, help="both by default")
    parser.add_argument("--command", action="store_true", help="also times the whole process of the command")
    parser.add_argument("--limit", type=float, default=5, metavar="SECONDS", help="for one run; 5 by default")
    arguments = parser.parse_args()
    words = {name: {name, path.parent.name} for name, path in PATHS.items() if name in ENTRIES}
    if unknown := set(arguments.names).difference(*words.values()):
        parser.error(f"there is no example {min(unknown)}; choose from {', '.join(words)}")
    names = [name for name in words if not arguments.names or words[name] & set(arguments.names)]

    context, rows = preloaded("benchmarks.examples", *engines()), {}
    ours = list(OURS)[: 2 + arguments.command]
    print_row("example", "size", *(f"{OURS[road]}, ms" for road in ours), *HEADINGS)
    print_row("---", "---", *["--:"] * len(ours), "---", "--:", "--:", "---", "--:", "---")
    for name in names:
        entry = ENTRIES[name]
        for size in [arguments.size] if arguments.size else SIZES:
            if size == "large" and not entry.make:
                print_row(name, size, *[""] * (len(ours) + len(HEADINGS) - 1), "no data to grow")
                continue
            roads = ["solve", "model", "peer"] if entry.peer else ["solve", "model"]
            timings = {
                road: within(arguments.limit, context, prepare, name, size, road, arguments.seed) for road in roads
            }
            if arguments.command:
                timings["command"] = by_command(name, size, arguments.seed, arguments.limit)
            first, peer = timings["solve"], timings.get("peer")
            said = verdict(entry, first, peer)
            rows[f"{name}, {size}"] = timings, said
            raced = peer and peer.answer
            print_row(
                name,
                size,
                *(timings[road] for road in ours),
                entry.peer_name,
                peer or "",
                f"{first.seconds / peer.seconds:.2f}×" if raced and first.answer else "",
                ("NO" if misses(first, peer) else "yes") if raced else "",
                f"{first.answer.objective:.7g}" if first.answer else "",
                "; ".join(filter(None, [said, *faults(timings)])),
            )
    summarise(rows)


if __name__ == "__main__":
    main()
