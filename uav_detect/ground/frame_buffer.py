"""The earlier frames that supply the columns of the data matrix G."""

import numpy as np

from uav_detect.imaging.sampling import sample_window

_TARGET_MARGIN_PX = 3


class FrameBuffer:
    """A ring buffer of `length` frames like `image`, at least `spacing` seconds apart once full."""

    def __init__(self, image: np.ndarray, length: int, spacing: float) -> None:
        self._images = np.empty((length, *image.shape), image.dtype)
        self._grid_offsets = np.zeros((length, 2), np.int64)
        self._spacing = spacing
        # Read-only like the current frame, so that kernels are compiled once for both.
        self._read_only_images = self._images.view()
        self._read_only_images.flags.writeable = False
        self.clear_frames()

    def clear_frames(self) -> None:
        self._sample_count = 0
        self._last_sample_time = 0.0

    def get_frames(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the images, shape (n, height, width), and their grid offsets, (n, 2), unsorted."""
        count = self._sample_count
        return self._read_only_images[:count], self._grid_offsets[:count]

    def is_sample_due(self, stamp: float) -> bool:
        is_full = self._sample_count >= len(self._images)
        return not is_full or stamp - self._last_sample_time >= self._spacing

    def add_frame(
        self,
        image: np.ndarray,
        grid_offset: tuple[int, int],
        stamp: float,
        target_boxes: np.ndarray,
    ) -> None:
        """Store `image` with its targets inpainted, or a hovering one would become background.

        `grid_offset` is (dx, dy), and `target_boxes` (left, top, width, height) with shape (n, 4),
        both in pixels.
        """
        slot = self._sample_count % len(self._images)
        destination, patches = self._images[slot], []
        if self._sample_count >= len(self._images):
            dx, dy = np.subtract(grid_offset, self._grid_offsets[slot]).tolist()
            for left, top, width, height in target_boxes.astype(int).tolist():
                left, top = max(left - _TARGET_MARGIN_PX, 0), max(top - _TARGET_MARGIN_PX, 0)
                right, bottom = (
                    left + width + 2 * _TARGET_MARGIN_PX,
                    top + height + 2 * _TARGET_MARGIN_PX,
                )
                region = destination[top:bottom, left:right]
                older_pixels = np.empty(region.shape, np.float32)
                sample_window(self._read_only_images[slot], left - dx, top - dy, 1, older_pixels)
                patches.append((region, older_pixels))
        destination[:], self._grid_offsets[slot] = image, grid_offset
        for region, older_pixels in patches:
            region[:] = older_pixels
        self._sample_count, self._last_sample_time = self._sample_count + 1, stamp
