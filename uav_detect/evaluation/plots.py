"""The ground paper's Figures 5 and 7."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from matplotlib.figure import Figure

from uav_detect.errors import UavDetectError
from uav_detect.evaluation.metrics import IOU_STEPS, MatchCounts


def plot_against_iou(
    curves: Mapping[str, Sequence[MatchCounts]], path: Path, title: str = ""
) -> None:
    """Draw recall and precision against IoU, a line for each name."""
    figure = Figure(figsize=(9, 3.8), layout="tight")
    for axes, metric in zip(figure.subplots(1, 2), ("recall", "precision"), strict=True):
        for name, counts in curves.items():
            values = [getattr(item, metric) for item in counts]
            axes.plot(IOU_STEPS, values, marker=".", label=name.replace("$", r"\$"))
        axes.set(xlabel="minimum IoU", ylabel=metric, xlim=(0, 1), ylim=(0, 1.02))
        axes.grid(alpha=0.3)
    if len(curves) > 1:
        axes.legend(fontsize="small")
    figure.suptitle(title.replace("$", r"\$"))
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        figure.savefig(path, dpi=110)
    except (OSError, ValueError) as error:
        raise UavDetectError(f"cannot write the plot {path}: {error}") from None
