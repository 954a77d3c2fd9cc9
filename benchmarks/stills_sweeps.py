"""The onboard paper's sweeps of β, α, S and Z (its figures 4 to 7), from each weather's preset."""

from collections.abc import Iterator

import numpy as np
from matplotlib.figure import Figure
from scipy.special import logit

from benchmarks.stills import create_parser
from testing.stills import WEATHERS, Still, read_preset, read_stills
from uav_detect.imaging.pyramid import ImagePyramid
from uav_detect.intruder.single_frame.detector import SingleFrameDetector, suppress_nested_boxes
from uav_detect.intruder.single_frame.region_proposals import generate_proposals, select_regions

SWEEPS = {
    "beta": ("β", np.linspace(0.5, 0.95, 10)),
    "alpha": ("α", np.linspace(0.45, 0.9, 10)),
    "score_share": ("S", np.linspace(0.01, 0.1, 10)),
    "size_share": ("Z", np.linspace(0.2, 0.6, 9)),
}
IOUS = (0.5, 0.6, 0.7, 0.8, 0.9)


def sweep_parameters(still: Still) -> Iterator[np.ndarray]:
    """Yield, for each sweep, each intruder's IoU at each value. Only α needs new proposals."""
    image, detector = still.read_image(), SingleFrameDetector(read_preset(still.weather))
    pyramid, forest, image_length = ImagePyramid(image), detector.model.forest, max(image.shape)
    preset_proposals = generate_proposals(
        pyramid, forest, detector.parameters.replace_values({"size_share": 0.55}), image_length
    )
    for name, (_, values) in SWEEPS.items():
        ious = []
        for value in values:
            parameters = detector.parameters.replace_values({name: round(float(value), 2)})
            proposals = (
                generate_proposals(pyramid, forest, parameters, image_length)
                if name == "alpha"
                else preset_proposals
            )
            regions, _ = select_regions(*proposals, parameters, image_length)
            logits = logit(detector.score_boxes(image, regions))
            boxes = regions[logits >= 0]
            ious.append(
                still.compute_best_ious(boxes[suppress_nested_boxes(boxes, logits[logits >= 0])])
            )
        yield np.array(ious)


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--each", type=int, default=1, help="images a weather; 0 for all")
    arguments = parser.parse_args()
    stills = read_stills(arguments.data, arguments.each)
    figure = Figure(figsize=(13, 10), layout="constrained")
    for weather, panels in zip(WEATHERS, figure.subplots(4, 4, sharey=True), strict=True):
        results = zip(
            *(sweep_parameters(still) for still in stills if still.weather == weather), strict=True
        )
        for (symbol, values), ious, panel in zip(SWEEPS.values(), results, panels, strict=True):
            recall = (np.hstack(ious)[:, :, None] >= IOUS).mean(axis=1)
            panel.plot(values, recall, ".-", label=[f"IoU {min_iou}" for min_iou in IOUS])
            panel.set(title=weather, xlabel=symbol, ylim=(0, 1.02))
            cells = (f"{value:.2f}:{row[0]:.2f}" for value, row in zip(values, recall, strict=True))
            print(f"{weather:<7} {symbol}", *cells, flush=True)
        panels[0].set_ylabel("recall")
    figure.legend(
        *panels[0].get_legend_handles_labels(), ncol=len(IOUS), loc="outside lower center"
    )
    arguments.output.mkdir(parents=True, exist_ok=True)
    figure.savefig(arguments.output / "sweeps.png", dpi=75)


if __name__ == "__main__":
    main()
