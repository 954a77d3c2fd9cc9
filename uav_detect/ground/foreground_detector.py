"""Algorithm 1 of the paper on one image plane: GMM_CS picks patches, and SpaRCS separates them."""

from typing import NamedTuple

import numpy as np

from uav_detect.ground.compressive_sensing import CompressiveSampler, Projection
from uav_detect.ground.foreground_segmentation import segment_foreground
from uav_detect.ground.frame_buffer import FrameBuffer
from uav_detect.ground.gaussian_mixture import Foreground, GaussianMixtureModel
from uav_detect.ground.parameters import GroundParameters
from uav_detect.ground.preprocessing import PreprocessedFrame
from uav_detect.ground.reset_policy import ResetPolicy
from uav_detect.ground.sky_map import SkyMap, SkyMapper
from uav_detect.ground.window_selection import fill_patches, select_windows

_MAX_SKIPPED_PER_WINDOW = 4  # strong candidate patches; more is an overload


class ForegroundResult(NamedTuple):
    blobs: np.ndarray
    """`MEASUREMENT_DTYPE` records."""
    sky_map: SkyMap
    was_reset: bool
    """Whether so much changed at once that the background is learnt afresh."""
    is_overloaded: bool


class ForegroundDetector:
    """Per frame: `detect_blobs` or `search_regions`. `patch_mask` is 0 for excluded patches."""

    def __init__(
        self, image: np.ndarray, patch_mask: np.ndarray, parameters: GroundParameters
    ) -> None:
        p = self._parameters = parameters
        self._sampler = CompressiveSampler(image.shape, p)
        self._mixture = GaussianMixtureModel(patch_mask, p)
        self._sky_mapper = SkyMapper(self._sampler, patch_mask, p)
        self._frame_buffer = FrameBuffer(image, p.window_frames - 1, p.window_spacing)
        self._column_count = patch_mask.shape[1]
        self._grid_origin = (0, 0)  # in patches, since the first frame
        self._reset_policy = ResetPolicy()

    @property
    def is_trained(self) -> bool:
        return self._mixture.is_trained

    def search_regions(
        self, frame: PreprocessedFrame, regions: np.ndarray, priority_boxes: np.ndarray
    ) -> ForegroundResult:
        """Return the blobs in the boxes `regions`, without learning the frame.

        The maps and the overload are those of the latest `detect_blobs`.
        """
        if len(regions) == 0:
            return self._empty_result
        p, offset = self._parameters, self._get_grid_offset(frame)
        mask = np.zeros(self._mixture.patch_mask.shape, np.float32)
        fill_patches(mask, (p.patch_width, p.patch_height, *offset), regions, 1.0)
        mask *= self._mixture.patch_mask
        y = self._sampler.project_patches(frame.image, offset, mask).y
        foreground = self._mixture.find_foreground_patches(y, mask)
        blobs, _ = self._segment_candidates(frame, foreground, priority_boxes)
        return ForegroundResult(blobs, *self._empty_result[1:])

    def detect_blobs(
        self,
        frame: PreprocessedFrame,
        stamp: float,
        priority_boxes: np.ndarray,
        target_boxes: np.ndarray,
    ) -> ForegroundResult:
        """Return what differs from the background, and learn the frame.

        Boxes are (left, top, width, height) rows. `priority_boxes` always get a window, and
        `target_boxes` are kept out of the background.
        """
        projection = self._project_frame(frame)
        p, mixture, offset = self._parameters, self._mixture, self._get_grid_offset(frame)
        foreground = mixture.find_foreground_patches(projection.y)  # equations 12 and 13
        is_global_change = p.steady and foreground.is_global_change
        needs_reset = mixture.is_trained and self._reset_policy.schedule_reset(
            is_global_change, stamp
        )
        if needs_reset:
            mixture.reset()
            self._frame_buffer.clear_frames()
            foreground = mixture.find_foreground_patches(projection.y)  # now empty
        if not mixture.is_trained:
            self._sky_mapper.request_update()
        sky_map = self._sky_mapper.update_map(projection, offset, frame.noise_std)
        mixture.update_model(projection.y, foreground, sky_map.energy, frame.noise_std)  # 7 to 10
        blobs, is_overloaded = self._segment_candidates(frame, foreground, priority_boxes)  # SpaRCS
        if self._frame_buffer.is_sample_due(stamp):
            self._frame_buffer.add_frame(frame.image, frame.offset, stamp, target_boxes)
        is_overloaded |= needs_reset
        maps = sky_map._replace(static_candidates=sky_map.static_candidates[:0])
        self._empty_result = ForegroundResult(blobs[:0], maps, False, is_overloaded)
        return ForegroundResult(blobs, sky_map, needs_reset, is_overloaded)

    def _segment_candidates(
        self, frame: PreprocessedFrame, foreground: Foreground, priority_boxes: np.ndarray
    ) -> tuple[np.ndarray, bool]:
        """Return the blobs in the candidate patches, and whether there were too many of those."""
        p, scores = self._parameters, foreground.scores[:, : self._column_count]
        windows, skipped_count = select_windows(
            scores, self._get_grid_offset(frame), priority_boxes, p
        )
        blobs = segment_foreground(frame, self._frame_buffer, windows, p)
        return blobs, skipped_count > _MAX_SKIPPED_PER_WINDOW * len(windows)

    def _get_grid_offset(self, frame: PreprocessedFrame) -> tuple[int, int]:
        p, (x, y), (column, row) = self._parameters, frame.offset, self._grid_origin
        return x - column * p.patch_width, y - row * p.patch_height

    def _project_frame(self, frame: PreprocessedFrame) -> Projection:
        """Equations 3 and 11, on a patch grid that moves with the background.

        Once the grid is a whole patch off the image, the model is shifted instead.
        """
        p, (x, y), (column, row) = self._parameters, frame.offset, self._grid_origin
        dx, dy = int(x / p.patch_width - column), int(y / p.patch_height - row)
        self._grid_origin = column + dx, row + dy
        projection = self._sampler.project_patches(frame.image, self._get_grid_offset(frame))
        if dx or dy:
            self._mixture.shift_model(dx, dy, projection.y, frame.noise_std)
            self._sky_mapper.request_update()
        return projection
