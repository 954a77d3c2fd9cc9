"""The ground detector's parameters. The symbols are those of the paper's Table 1."""

from dataclasses import dataclass

from uav_detect.errors import UavDetectError
from uav_detect.geometry.polygons import parse_polygons
from uav_detect.parameters import Parameters, declare_parameter

_MIN_BIN_COUNT = 4
_MAX_MATRIX_ENTRIES = 16_000_000


@dataclass(frozen=True)
class GroundParameters(Parameters):
    """A site sets `exclude` and `model` at most. The others exist for the paper's presets."""

    exclude: str = declare_parameter(
        "", "Polygons in which nothing is reported, as 'x,y x,y x,y; x,y ...'", unit="px"
    )
    model: str = declare_parameter(
        "", "A classifier from 'uav-detect train ground'; empty for the shipped one"
    )

    alert_probability: float = declare_parameter(
        0.7, "The probability of 'drone' above which a track may alert", limits=(0.0, 1.0)
    )
    alert_hold_time: float = declare_parameter(
        1.0, "How long that probability must hold before the alert", unit="s", limits=(0.0, 600.0)
    )

    # GMM_CS
    patch_width: int = declare_parameter(8, "Width of a patch", unit="px", limits=(4, 256))
    patch_height: int = declare_parameter(8, "Height of a patch", unit="px", limits=(4, 256))
    binning: int = declare_parameter(
        2, "Side of the squares that are averaged before measuring", unit="px", limits=(1, 8)
    )
    measurement_ratio: float = declare_parameter(
        0.5, "m/n: measurements per binned pixel of a patch", limits=(0.01, 1.0)
    )
    gaussians: int = declare_parameter(3, "s: Gaussians per measurement", limits=(1, 5))
    match_sigmas: float = declare_parameter(
        2.5, "ξ: standard deviations within which a Gaussian matches", limits=(0.5, 20.0)
    )
    weight_rate: float = declare_parameter(
        0.2, "α: learning rate of the weights", limits=(0.0, 0.9)
    )
    mean_rate: float = declare_parameter(
        0.2, "β: learning rate of the means and variances", limits=(0.0, 0.9)
    )
    matched_share: float = declare_parameter(
        0.75, "δ: a patch with a smaller fraction of matches is a candidate", limits=(0.0, 1.0)
    )
    training_frames: int = declare_parameter(
        3, "Frames learnt before candidates are selected", limits=(1, 10_000)
    )

    # SpaRCS
    window_frames: int = declare_parameter(
        5, "l: columns of G, the newest frame included", limits=(3, 30)
    )
    window_spacing: float = declare_parameter(
        0.4, "Time between the earlier frames in G; 0 takes every frame", unit="s", limits=(0, 60)
    )
    rank: int = declare_parameter(1, "R: rank of the background", limits=(1, 2))
    sparsity: float = declare_parameter(
        0.5, "K: entries of S per pixel of a patch", limits=(0.001, 2.0)
    )
    tolerance: float = declare_parameter(
        0.002, "ε: relative residual that ends SpaRCS", limits=(0.0, 1.0)
    )
    threshold: float = declare_parameter(
        6.0, "Segmentation threshold, in multiples of the image noise", limits=(1.0, 255.0)
    )

    # Stages beyond the paper
    keep_learning: bool = declare_parameter(
        True, "Keep updating the background, and inflate the variance of dynamic patches"
    )
    steady: bool = declare_parameter(
        True, "Compensate for shake, pans, exposure steps and defective pixels"
    )
    merge_patches: bool = declare_parameter(
        True, "Run SpaRCS once on each connected group of candidates"
    )
    outline: bool = declare_parameter(
        True, "Segment and re-detect targets by their contrast in a single frame"
    )
    confirm: bool = declare_parameter(
        True, "Report a track only once its motion and appearance indicate an airborne target"
    )
    classify: bool = declare_parameter(True, "Label tracks as drone, bird, airplane or helicopter")

    def __post_init__(self) -> None:
        super().__post_init__()
        parse_polygons(self.exclude)
        is_divisible = self.patch_width % self.binning == self.patch_height % self.binning == 0
        if not is_divisible or self.bin_count < _MIN_BIN_COUNT:
            raise UavDetectError(
                f"'binning' {self.binning} must divide 'patch_width' {self.patch_width} and "
                f"'patch_height' {self.patch_height} into at least {_MIN_BIN_COUNT} bins in total"
            )
        if self.bin_count * self.measurement_count > _MAX_MATRIX_ENTRIES:
            raise UavDetectError(
                f"the {self.measurement_count}x{self.bin_count} measurement matrix exceeds "
                f"{_MAX_MATRIX_ENTRIES} entries; lower 'measurement_ratio' or raise 'binning'"
            )

    @property
    def bin_count(self) -> int:
        """n: the binned pixels of a patch."""
        return self.patch_width * self.patch_height // self.binning**2

    @property
    def measurement_count(self) -> int:
        """m: the measurements of a patch."""
        return max(round(self.measurement_ratio * self.bin_count), 1)
