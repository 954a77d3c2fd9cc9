"""Regions of interest against spectral residual and OpenCV's EdgeBoxes, in four weathers."""

import time
from collections.abc import Callable
from functools import partial

import cv2
import numpy as np
from matplotlib.figure import Figure
from threadpoolctl import threadpool_limits

from benchmarks.stills import create_parser
from testing.stills import WEATHERS, read_preset, read_stills
from uav_detect.imaging.pyramid import ImagePyramid
from uav_detect.intruder.single_frame.detector import SingleFrameDetector
from uav_detect.intruder.single_frame.model import load_single_frame_model
from uav_detect.intruder.single_frame.parameters import SingleFrameParameters
from uav_detect.intruder.single_frame.region_proposals import propose_regions

REGION_COUNTS = (1, 2, 5, 10, 20, 50, 100)


def propose_edge_boxes(parameters: SingleFrameParameters, image: np.ndarray) -> np.ndarray:
    unlimited = parameters.replace_values({"max_regions": REGION_COUNTS[-1]})
    return propose_regions(
        ImagePyramid(image), load_single_frame_model("").forest, unlimited, max(image.shape)
    )[0]


def propose_spectral_residual(image: np.ndarray) -> np.ndarray:
    """Hou and Zhang's objects: over three times the mean saliency, the most salient first.

    Their map is 64 px wide, which loses small aircraft. This one has a quarter of the image's size.
    """
    baseline = cv2.saliency.StaticSaliencySpectralResidual_create()
    baseline.setImageWidth(image.shape[1] // 4)
    baseline.setImageHeight(image.shape[0] // 4)
    saliency = baseline.computeSaliency(image)[1]
    salient = (saliency > 3 * saliency.mean()).astype(np.uint8)
    boxes = cv2.connectedComponentsWithStats(salient)[2][1:, :4]
    return boxes[np.argsort([-saliency[y : y + h, x : x + w].max() for x, y, w, h in boxes])]


def propose_opencv_edge_boxes(image: np.ndarray) -> np.ndarray:
    """On gradients thinned by Canny, since OpenCV comes with no model for structured edges."""
    grey = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
    dx, dy = (d.astype(np.float32) for d in cv2.spatialGradient(grey))
    magnitude = cv2.magnitude(dx, dy)
    edges = magnitude / max(magnitude.max(), 1) * (cv2.Canny(grey, 30, 90) > 0)
    baseline = cv2.ximgproc.createEdgeBoxes(maxBoxes=10_000, minBoxArea=100)
    return np.reshape(
        baseline.getBoundingBoxes(edges, np.arctan2(dy, dx) % np.float32(np.pi))[0], (-1, 4)
    )


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--each", type=int, default=2, help="images a weather; 0 for all")
    parser.add_argument("--skip-edge-boxes", action="store_true", help="they take seconds an image")
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    stills, detector = read_stills(arguments.data, arguments.each), SingleFrameDetector()
    results: dict[str, list[tuple[str, np.ndarray, int, float]]] = {}
    detector_times = []
    for still in [stills[0], *stills]:
        image = still.read_image()
        methods: dict[str, Callable[[np.ndarray], np.ndarray]] = {
            "default": partial(propose_edge_boxes, SingleFrameParameters()),
            "paper's preset": partial(propose_edge_boxes, read_preset(still.weather)),
            "spectral residual": propose_spectral_residual,
        }
        if not arguments.skip_edge_boxes and detector_times:  # the first image only warms up
            methods["OpenCV EdgeBoxes"] = propose_opencv_edge_boxes
        for name, method in methods.items():
            start = time.thread_time()
            boxes = method(image)
            elapsed = time.thread_time() - start
            ious = np.array([still.compute_best_ious(boxes[:count]) for count in REGION_COUNTS])
            if detector_times:
                results.setdefault(name, []).append((still.weather, ious, len(boxes), elapsed))
        start = time.thread_time()
        detector.detect_objects(image)
        detector_times.append(time.thread_time() - start)

    figure = Figure(figsize=(14, 3.6), layout="constrained")
    panels = dict(zip(WEATHERS, figure.subplots(1, 4, sharey=True), strict=True))
    print(
        f"{len(stills)} images; recall at IoU 0.5 within {REGION_COUNTS} regions; regions; IoU; ms"
    )
    for weather in ("all", *WEATHERS):
        for name, rows in results.items():
            _, ious, counts, times = zip(
                *(r for r in rows if weather in ("all", r[0])), strict=True
            )
            best = np.hstack(ious)
            recall = (best >= 0.5).mean(axis=1)
            print(
                f"{weather:<7} {name:<18}",
                *(f"{value:.3f}" for value in recall),
                f"{np.mean(counts):7.0f} {best[-1].mean():5.2f} {1000 * np.mean(times):7.1f}",
            )
            if weather in panels:
                panels[weather].semilogx(REGION_COUNTS, recall, "o-", label=name)
                panels[weather].set(title=weather, xlabel="regions", ylim=(0, 1.02))
    if baseline := results.get("OpenCV EdgeBoxes"):
        baseline_time, detector_time = (
            np.mean([row[3] for row in baseline]),
            np.mean(detector_times[1:]),
        )
        print(f"detector {1000 * detector_time:.1f} ms; OpenCV's EdgeBoxes {baseline_time:.2f} s")
    panels["sunny"].set_ylabel("recall at IoU 0.5")
    panels["sunny"].legend()
    arguments.output.mkdir(parents=True, exist_ok=True)
    figure.savefig(arguments.output / "regions.png", dpi=80)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
