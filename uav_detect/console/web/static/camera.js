// One camera's live image. It is fetched only while it is on the screen.

import { createHtml, createSvg } from "./dom.js";
import { drawOverlay } from "./overlay.js";

const MIN_POLL_PERIOD_MS = 90, MAX_TOTAL_RATE_HZ = 40;
const IMAGE_TIMEOUT_MS = 3000;
const COMMENT_LENGTH_OFFSET = 22; // see media/jpeg.py

const visibleViews = new Set();

export class CameraView {
  constructor(name) {
    this.name = name;
    this.image = createHtml("img", { alt: "" });
    this.overlay = createSvg("svg");
    this.caption = createHtml("figcaption");
    this.message = createHtml("p");
    this.element = createHtml("figure", { class: "camera", "data-camera": name }, this.image, this.overlay, this.message, this.caption);
    this.metadata = { stamp: -1, time: 0 };
    new IntersectionObserver((entries) => {
      if (!entries.at(-1).isIntersecting) return visibleViews.delete(this);
      visibleViews.add(this);
      this.pollTask ??= this.pollImages();
    }).observe(this.element);
  }

  get size() {
    return this.metadata.size ?? this.camera?.size;
  }

  renderCamera(camera = this.camera, shapes = this.shapes, isAlarm = this.isAlarm) {
    Object.assign(this, { camera, shapes, isAlarm });
    const hasImage = Date.now() - this.metadata.time < IMAGE_TIMEOUT_MS;
    this.element.className = `camera ${camera.health}${isAlarm ? " alarm" : ""}${hasImage ? "" : " stale"}`;
    this.caption.textContent = this.name;
    this.message.textContent = camera.message || (hasImage ? "" : "No image");
    const rows = hasImage ? this.metadata.rows : camera.tracks.map(({ id, label, box }) => [id, label, 0, ...box]);
    if (this.size) drawOverlay(this.overlay, this.size, rows, shapes);
  }

  async pollImages() {
    while (visibleViews.has(this)) {
      const periodMs = Math.max(MIN_POLL_PERIOD_MS, (1000 * visibleViews.size) / MAX_TOTAL_RATE_HZ);
      const delay = new Promise((resolve) => setTimeout(resolve, periodMs));
      if (!document.hidden) await this.fetchImage().catch(() => {}); // the header reports an outage
      await delay;
    }
    this.pollTask = null;
  }

  async fetchImage() {
    const url = `api/cameras/${this.name}/preview.jpg?${new URLSearchParams({ after: this.metadata.stamp })}`;
    const response = await fetch(url, { cache: "no-store", signal: AbortSignal.timeout(2 * IMAGE_TIMEOUT_MS) });
    if (response.status !== 200) return;
    const data = await response.arrayBuffer();
    const length = new DataView(data).getUint16(COMMENT_LENGTH_OFFSET);
    const comment = data.slice(COMMENT_LENGTH_OFFSET + 2, COMMENT_LENGTH_OFFSET + length);
    const [stamp, size, rows] = JSON.parse(new TextDecoder().decode(comment));
    const image = createHtml("img", { alt: "", src: URL.createObjectURL(new Blob([data], { type: "image/jpeg" })) });
    await image.decode().finally(() => URL.revokeObjectURL(image.src));
    this.image.replaceWith(image); // only now, so that the image and its boxes change together
    this.image = image;
    this.metadata = { stamp, size, rows, time: Date.now() };
    this.renderCamera();
  }
}
