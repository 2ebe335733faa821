"""Draws the medians that `compare.py --json` wrote: plot.py MEDIANS.json OUT.svg"""

import json
import sys
from pathlib import Path

import matplotlib.pyplot as plt
from compare import ratio


def main() -> None:
    medians = json.loads(Path(sys.argv[1]).read_text())
    ratios = [ratio(times) for times in medians.values()]
    plt.rcParams["svg.fonttype"] = "none"
    figure, axes = plt.subplots(figsize=(8, 0.22 * len(ratios) + 0.8), layout="constrained")
    colours = ["#2b6a99" if r >= 1 else "#c0582b" for r in ratios]
    bars = axes.barh(list(medians), [r - 1 for r in ratios], left=1, color=colours)
    axes.bar_label(bars, [f"{r:.2g}" for r in ratios], padding=3, fontsize=8)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xscale("log", base=2)
    axes.set_xlim(min(ratios) / 1.5, max(ratios) * 1.5)
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.set_ylim(len(ratios) - 0.5, -0.5)
    axes.set_xlabel("Speed against the best of PyTorch, Paddle and NumPy")
    axes.tick_params(axis="y", labelsize=8)
    figure.savefig(sys.argv[2])


if __name__ == "__main__":
    main()
