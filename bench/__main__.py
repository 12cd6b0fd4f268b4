"""Time Plait beside PyTorch eager, torch.compile and XLA."""

import argparse
import json
from pathlib import Path

from bench.contenders import CONTENDERS, PEERS
from bench.measure import Results, progress, time_calls, time_first_calls
from bench.report import draw_chart, markdown, speedups
from bench.workloads import SHAPE_SETS, WORKLOADS, cases_of

EXPERIMENTS = ["calls", "first-calls"]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("-w", "--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("-s", "--shapes", nargs="+", choices=SHAPE_SETS, default=list(SHAPE_SETS))
    parser.add_argument("-c", "--contenders", nargs="+", choices=CONTENDERS)
    parser.add_argument("-e", "--experiments", nargs="+", choices=EXPERIMENTS)
    parser.add_argument("-r", "--rounds", type=int, default=5, help="turns for each contender")
    parser.add_argument("-o", "--output", type=Path, default=Path("build/bench"), help="a folder")
    parser.add_argument(
        "-t",
        "--tune",
        action="store_true",
        help="take the peers' saved times; by default, time only Plait's calls on NumPy arrays",
    )
    options = parser.parse_args()
    options.contenders = options.contenders or (["plait"] if options.tune else list(CONTENDERS))
    options.experiments = options.experiments or (["calls"] if options.tune else EXPERIMENTS)
    return options


def saved_peers(path: Path) -> Results:
    return Results(**json.loads(path.read_text())) if path.exists() else Results()


def add_peers(results: Results, other: Results) -> Results:
    """Copy the peers' figures from `other`, over any that `results` has."""
    results.versions |= {name: text for name, text in other.versions.items() if name in PEERS}
    for table, additions in (results.calls, other.calls), (results.first_calls, other.first_calls):
        for case, times in additions.items():
            table.setdefault(case, {}).update({name: times[name] for name in times.keys() & PEERS})
    return results


def main() -> None:
    options = parse_options()
    cases = cases_of(options.workloads, options.shapes)
    options.output.mkdir(parents=True, exist_ok=True)
    peers_file = options.output / "peers.json"

    results = saved_peers(peers_file) if options.tune else Results()
    if "calls" in options.experiments:
        time_calls(results, cases, options.contenders, options.rounds)
    else:
        results.calls = {}
    if "first-calls" in options.experiments:
        time_first_calls(
            results, cases_of(options.workloads, options.shapes[:1]), options.contenders
        )
    else:
        results.first_calls = {}
    peers_file.write_text(json.dumps(vars(add_peers(saved_peers(peers_file), results)), indent=1))

    text = markdown(results, cases)
    print("\n" + text)
    if not options.tune:
        (options.output / "results.md").write_text(text)
        if ratios := speedups(results, cases, "plait"):
            draw_chart(ratios, options.output / "chart.svg")
        progress(f"saved in {options.output}")


main()
