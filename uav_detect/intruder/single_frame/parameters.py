"""The parameters of the single-frame detector."""

from dataclasses import dataclass

from uav_detect.parameters import Parameters, declare_parameter


@dataclass(frozen=True)
class SingleFrameParameters(Parameters):
    model: str = declare_parameter(
        "", "A file from `uav-detect train intruder`; empty for the shipped one"
    )
    min_score: float = declare_parameter(
        0.5,
        "The lowest score of a detection; raise it for fewer false positives",
        limits=(0.0, 1.0),
    )
    edges: str = declare_parameter(
        "forest", "Structured edges, or plain gradients", choices=("forest", "gradient")
    )
    windows: str = declare_parameter(
        "clusters",
        "Where windows start: around clusters of edge groups, or everywhere as in the paper",
        choices=("clusters", "everywhere"),
    )
    alpha: float = declare_parameter(0.65, "α: the IoU of neighbouring windows", limits=(0.3, 0.9))
    beta: float = declare_parameter(
        0.75, "β: the IoU above which the better of two proposals suppresses", limits=(0.3, 0.95)
    )
    score_share: float = declare_parameter(
        1.0, "S: the fraction of the proposals, best first, that is kept", limits=(0.001, 1.0)
    )
    size_share: float = declare_parameter(
        0.8, "Z: the longest proposal, as a fraction of the image's longer side", limits=(0.05, 1.0)
    )
    max_regions: int = declare_parameter(
        50, "The most regions classified in an image", limits=(1, 1000)
    )
    refine: bool = declare_parameter(
        True, "Let a small network refine and score the regions that the SVM passes"
    )
