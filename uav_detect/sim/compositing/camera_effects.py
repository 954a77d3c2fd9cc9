"""What a camera adds to a scene: weather, overlays, optics, noise and compression."""

from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction

import av
import cv2
import numpy as np

from uav_detect.sim.compositing.camera_motion import LabelledImage
from uav_detect.sim.compositing.trajectories import sample_log_uniform


class Overlay:
    """Objects fixed to the camera: text, a reticle, a pitot tube, a propeller and dust."""

    def __init__(self, size: tuple[int, int], rng: np.random.Generator) -> None:
        self._rng, self._size = rng, np.array(size)
        self._colour = (int(rng.choice((255, 230, 0))),) * 3
        self._font = int(rng.integers(5)), rng.uniform(0.3, 1.3)
        self._thickness = int(rng.integers(1, int(2 + 2 * self._font[1])))
        self._texts = [
            (self._sample_point(), "".join(rng.choice(list("ABHKMSVm%+-.:o*<^ "), rng.integers(5))),
             rng.uniform(0, 300), rng.choice((0, 1, 1, 10)), rng.integers(3))
            for _ in range(rng.integers(2, 9) * (rng.random() < 0.7))
        ]  # fmt: skip
        self._mask = np.zeros(size[::-1], np.uint8)
        for _ in range(rng.integers(8) * (rng.random() < 0.5)):
            marker, length = int(rng.integers(7)), int(rng.integers(5, 50))
            cv2.drawMarker(
                self._mask, self._sample_point(), (255,), marker, length, self._thickness
            )
        self._shade = np.zeros(size[::-1], np.uint8)
        for _ in range(rng.integers(12) * (rng.random() < 0.5)):
            radius, depth = int(sample_log_uniform(rng, 1, 14)), int(rng.uniform(20, 140))
            cv2.circle(self._shade, self._sample_point(), radius, (depth,), rng.choice((-1, -1, 2)))
        self._hub = rng.choice((0, size[0])), int(rng.uniform(0, size[1]))
        if rng.random() < 0.3:
            tip = self._sample_point()
            cv2.line(self._shade, self._hub, tip, (220,), int(rng.integers(3, 18)), cv2.LINE_AA)
        self._shade = cv2.GaussianBlur(self._shade, (0, 0), rng.uniform(0.6, 2.5))
        self._blade_length = rng.uniform(0.15, 0.4) * size[0] * (rng.random() < 0.3)

    def draw_overlay(self, image: np.ndarray, stamp: float) -> np.ndarray:
        shade = self._shade.copy()
        if self._blade_length:
            axes, angle = (int(self._blade_length), 6), self._rng.uniform(0, 180)
            cv2.ellipse(shade, self._hub, axes, angle, 0, 360, (130,), -1, cv2.LINE_AA)
        image = cv2.multiply(image, cv2.merge([255 - shade] * 3), scale=1 / 255)
        image[self._mask > 127] = self._colour
        for origin, prefix, value, rate, decimals in self._texts:
            text = f"{prefix}{value + int(rate * stamp):.{decimals}f}"
            cv2.putText(
                image, text, origin, *self._font, self._colour, self._thickness, cv2.LINE_AA
            )
        return np.asarray(image)

    def _sample_point(self) -> tuple[int, int]:
        x, y = (self._rng.random(2) * self._size).astype(int).tolist()
        return x, y


class Raindrops:
    """Drops on the lens or a window. Each shows a small inverted view, and some run down."""

    def __init__(self, size: tuple[int, int], rng: np.random.Generator) -> None:
        count = int(sample_log_uniform(rng, 6, 700))
        self._positions = rng.random((count, 2)) * size
        radii = rng.uniform(1.2, 3) * rng.uniform(0.01, 1, (count, 1)) ** -0.4
        self._radii = (radii * rng.uniform((0.75, 0.8), (1.2, 1.6), (count, 2))).round().astype(int)
        speed = sample_log_uniform(rng, 6, 80)
        self._velocities = speed * rng.normal((0, 1), (0.25, 0.5), (count, 2))
        self._running_count = min(count // 5, 12)
        self._view_px = max(size) * sample_log_uniform(rng, 0.05, 0.8)  # at a drop's rim
        self._blur_std, self._opacity = sample_log_uniform(rng, 0.4, 2.5), rng.uniform(0.4, 1)
        self._rim_gain = rng.uniform(0.3, 1)
        # For each pixel: the (x, y) that it shows, its gain, and its opacity.
        self._static_maps = np.zeros((4, *size[::-1]), np.float32)
        for index in range(self._running_count, count):
            self._add_drop(self._static_maps, self._positions[index], self._radii[index])

    def draw_drops(self, image: np.ndarray, stamp: float) -> np.ndarray:
        maps, positions = self._static_maps.copy(), self._positions + self._velocities * stamp
        for index in range(self._running_count):
            self._add_drop(maps, positions[index], self._radii[index] + 2)
        view = cv2.remap(
            cv2.blur(image, (9, 9)), maps[0], maps[1], cv2.INTER_NEAREST, None, cv2.BORDER_REPLICATE
        )
        change = (view * maps[2, ..., None] - image) * maps[3, ..., None]
        return cv2.add(image, cv2.GaussianBlur(change, (0, 0), self._blur_std), dtype=cv2.CV_8U)

    def _add_drop(self, maps: np.ndarray, centre: np.ndarray, radii: np.ndarray) -> None:
        (left, top), (right, bottom) = np.maximum([centre - radii, centre + radii + 2], 0).astype(
            int
        )
        region = maps[:, top:bottom, left:right]
        rows, columns = np.indices(region.shape[1:])
        x, y = (columns + left - centre[0]) / radii[0], (rows + top - centre[1]) / radii[1]
        distances = np.hypot(x, y)
        values = (
            centre[0] - self._view_px * x,
            centre[1] - self._view_px * y,
            1 - (1 - self._rim_gain) * distances**3,
            np.full(x.shape, self._opacity),
        )
        np.copyto(region, values, where=distances <= 1)


class Snowfall:
    """Flakes that fall and flutter. The nearer ones are larger and faster."""

    def __init__(self, size: tuple[int, int], rng: np.random.Generator) -> None:
        count = int(sample_log_uniform(rng, 25, 400))
        self._size, self._positions = size, rng.random((count, 2)) * size
        self._radii = rng.uniform(0.7, 1.6) * rng.uniform(0.03, 1, (count, 1)) ** -0.4
        wind = np.array((rng.normal(0, 0.5), 1)) * sample_log_uniform(rng, 20, 150)
        self._velocities = self._radii * wind * rng.normal(1, 0.15, (count, 2))
        self._phases, self._flutter_px = rng.uniform(0, 7, (count, 2)), rng.uniform(0, 5)
        self._opacity, self._level = rng.uniform(0.4, 1), rng.choice((255, 255, 220, 110))

    def draw_flakes(self, image: np.ndarray, stamp: float) -> np.ndarray:
        flutter = self._flutter_px * self._radii * np.sin(self._phases + 3 * stamp)
        positions = (self._positions + self._velocities * stamp + flutter) % self._size
        alpha = np.zeros(image.shape[:2], np.uint8)
        for x, y, radius in (np.hstack([positions, self._radii]) * 16).astype(int).tolist():
            cv2.circle(alpha, (x, y), radius, (255,), -1, cv2.LINE_AA, shift=4)
        weights = cv2.blur(alpha, (3, 3)) * np.float32(self._opacity / 255)
        return cv2.blendLinear(np.full_like(image, self._level), image, weights, 1 - weights)


class Sensor:
    """Random defocus, sharpening, contrast, noise and polarity."""

    def __init__(
        self, is_monochrome: bool, rng: np.random.Generator, max_blur_std: float = 3.5
    ) -> None:
        self._rng = rng
        self._blur_std = sample_log_uniform(rng, 0.5, max_blur_std) * (rng.random() < 0.25)
        self._sharpening = rng.uniform(0.3, 1.5) * (rng.random() < 0.35)
        self._noise_std = sample_log_uniform(rng, 1, 10) * (rng.random() < 0.35)
        self._gain = rng.uniform(0.5, 1.15) * (-1 if is_monochrome and rng.random() < 0.15 else 1)

    def capture_image(self, image: np.ndarray) -> np.ndarray:
        if self._blur_std:
            image = cv2.GaussianBlur(image, (0, 0), self._blur_std)
        blurred = cv2.GaussianBlur(image, (5, 5), 1.3) if self._sharpening else image
        gain, amount = self._gain, self._sharpening
        image = cv2.addWeighted(
            image, gain * (1 + amount), blurred, -gain * amount, 255 * (gain < 0)
        )
        if self._noise_std:
            noise = self._rng.standard_normal(image.shape[:2], np.float32) * self._noise_std
            image = cv2.add(image, cv2.merge([noise.astype(np.int16)] * 3), dtype=cv2.CV_8U)
        return image


def compress_images(images: Iterable[np.ndarray], quality: int) -> Iterator[np.ndarray]:
    """Yield BGR images of even size after H.264 coding at the constant rate factor `quality`."""
    encoder, decoder = av.CodecContext.create("libx264", "w"), av.CodecContext.create("h264", "r")
    encoder.pix_fmt, encoder.time_base = "yuv420p", Fraction(1, 30)
    encoder.options = {"crf": str(quality), "preset": "superfast", "tune": "zerolatency", "g": "24"}
    encoder.thread_count = decoder.thread_count = 1
    for index, image in enumerate(images):
        planes = cv2.cvtColor(image, cv2.COLOR_BGR2YUV_I420)
        frame = av.VideoFrame.from_ndarray(planes, format="yuv420p")
        frame.pts = index
        if index == 0:
            encoder.width, encoder.height = frame.width, frame.height
        for packet in encoder.encode(frame):
            for decoded in decoder.decode(packet):
                yield cv2.cvtColor(decoded.to_ndarray(), cv2.COLOR_YUV2BGR_I420)


def apply_camera_effects(
    views: Sequence[LabelledImage], stamps: np.ndarray, rng: np.random.Generator
) -> list[LabelledImage]:
    """Return the views as a random camera would have recorded them."""
    first = views[0][0]
    size = first.shape[1::-1]
    images: Iterable[np.ndarray] = (image for image, _ in views)
    if rng.random() < 0.1:
        images = map(Snowfall(size, rng).draw_flakes, images, stamps)
    if rng.random() < 0.13:
        images = map(Raindrops(size, rng).draw_drops, images, stamps)
    if rng.random() < 0.3:
        images = map(Overlay(size, rng).draw_overlay, images, stamps)
    images = map(
        Sensor(bool(np.ptp(first[::16, ::16], axis=2).mean() < 2), rng).capture_image, images
    )
    if rng.random() < 0.85:
        images = compress_images(images, int(rng.integers(15, 31)))
    return [(image, labels) for image, (_, labels) in zip(images, views, strict=True)]
