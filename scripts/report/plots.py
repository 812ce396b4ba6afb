"""The page's two plots, as small SVG files that change only when their figures do."""

from collections.abc import Callable
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import limits
from cells import figure
from results import Results, Timing, Workload
from sweep import Panel

OURS, OTHER = "#0072b2", "#b0b0b0"

matplotlib.rcParams["svg.fonttype"] = "none"
matplotlib.rcParams["svg.hashsalt"] = "burn-chain"
matplotlib.rcParams["font.size"] = 9
matplotlib.rcParams["axes.spines.top"] = matplotlib.rcParams["axes.spines.right"] = False


def rate(results: Results, file: Path) -> None:
    """Rates in bytes, since in factors they span seven decades and the lines would merge."""

    def ours(place: str, method: str) -> Callable[[Workload], Timing | None]:
        return lambda work: results.timing(work, place, method)

    def terabytes(size: int, factors: float) -> float:
        return 4 * size**2 * factors / 1e12

    lines = [
        ("CUDA", OURS, "o-", ours("cuda", "ours-dense")),
        ("CUDA, Fast", OURS, "^--", ours("cuda", "ours-dense-fast")),
        ("wgpu", "#56b4e9", "o-", ours("wgpu", "ours-dense")),
        ("PyTorch", "#d55e00", "s-", lambda work: results.best_peer(work, "torch")),
        ("JAX", "#009e73", "D-", lambda work: results.best_peer(work, "jax")),
        ("burn's tree, wgpu", "#cc79a7", "v-", ours("wgpu", "burn-tree")),
    ]
    plot = Figure(figsize=(7.5, 3.8), layout="constrained")
    axes = plot.subplots()
    works = results.workloads("stack")
    for label, colour, style, timing_of in lines:
        timings = [timing for timing in map(timing_of, works) if timing]
        sizes = [timing.workload.size for timing in timings]
        rates = [terabytes(timing.workload.size, timing.rate) for timing in timings]
        if timings:
            axes.plot(sizes, rates, style, color=colour, label=label, markersize=4)
    sizes = [work.size for work in works]
    every = range(sizes[0], sizes[-1] + 1)
    bound = [terabytes(size, limits.stack_rate(size)) for size in every]
    axes.plot(every, bound, ":", color="black", label="limit in f32")
    axes.set(xscale="log", yscale="log", xlabel="d", ylabel="TB of factors a second")
    # 100 lies too close to 128 to have a label.
    axes.set_xticks(sizes, ["" if size == 100 else str(size) for size in sizes])
    axes.yaxis.set_major_formatter("{x:g}")
    axes.minorticks_off()
    axes.grid(axis="y", color="#e8e8e8")
    plot.legend(loc="outside right upper", frameon=False)
    save(plot, file)


def shapes(panels: list[Panel], file: Path) -> None:
    heights = [len(panel.trials) + 1 for panel in panels]
    plot = Figure(figsize=(10.5, 0.2 * sum(heights) + 0.5 * len(panels)), layout="constrained")
    grid = plot.add_gridspec(len(panels), height_ratios=heights)
    for at, panel in enumerate(panels):
        bars(plot.add_subplot(grid[at]), panel)
    save(plot, file)


def bars(axes: Axes, panel: Panel) -> None:
    """Each bar is named by the settings in which it differs from the default."""
    (default, _), *others = panel.trials
    names = [f"default: {default}"] + [
        ", ".join(part for part in trial.split(",") if part not in default.split(",")) or trial
        for trial, _ in others
    ]
    times = [time for _, time in panel.trials]
    colours = [OURS] + [OTHER] * len(others)
    drawn = axes.barh(range(len(names)), [time or 0 for time in times], color=colours)
    axes.bar_label(drawn, [f"{figure(time)} ms" if time else "failed" for time in times], padding=3)
    axes.set_yticks(range(len(names)), names)
    axes.invert_yaxis()
    axes.margins(x=0.15)
    axes.set_xticks([])
    axes.spines["bottom"].set_visible(False)
    axes.set_title(panel.heading, loc="left", fontweight="bold", fontsize=9)


def save(plot: Figure, file: Path) -> None:
    plot.savefig(file, metadata={"Date": None, "Creator": None})
    print(f"wrote {file}")
