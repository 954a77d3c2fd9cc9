// Greedy placement of the plan's labels, so that none covers another, a marker or a button.

import { createSvg } from "./dom.js";

export const SMALL_FONT_PX = 10;
const FONT_PX = 12, LINE_HEIGHT = 1.25, MARKER_DISTANCE_PX = 8;
const AZIMUTH_OFFSETS = Array.from({ length: 24 }, (_, index) => 15 * Math.ceil(index / 2) * (-1) ** index); // 0°, -15°, 15° and so on

const textContext = document.createElement("canvas").getContext("2d");
textContext.font = `600 ${FONT_PX}px ${getComputedStyle(document.body).fontFamily}`;

/** Points are in the units of `viewBox`, and `scale` is the size of a screen pixel in them. */
export class LabelLayout {
  constructor(viewBox, scale) {
    Object.assign(this, { viewBox, scale });
    this.occupiedBoxes = []; // centre x, centre y, half width and half height
  }

  reserveMarker([x, y], radiusPx) {
    this.occupiedBoxes.push([x, y, radiusPx * this.scale, radiusPx * this.scale]);
  }

  /** `element` is positioned relative to the plan's top left corner. */
  reserveElement(element) {
    const [halfWidth, halfHeight] = [element.offsetWidth, element.offsetHeight].map((side) => (side * this.scale) / 2);
    const x = this.viewBox[0] + element.offsetLeft * this.scale + halfWidth;
    const y = this.viewBox[1] + element.offsetTop * this.scale + halfHeight;
    this.occupiedBoxes.push([x, y, halfWidth, halfHeight]);
  }

  /** Return a text beside a marker, on the free side that is closest to `azimuth`, or null. */
  createLabel([x, y], text, azimuth, fontPx = FONT_PX) {
    const [halfWidth, halfHeight] = this.measureText(text, fontPx), distance = MARKER_DISTANCE_PX * this.scale;
    for (const offset of AZIMUTH_OFFSETS) {
      const angle = ((azimuth + offset) * Math.PI) / 180;
      // The candidates lie on a rectangle around the marker.
      const sine = Math.sin(angle), cosine = Math.cos(angle), norm = Math.max(Math.abs(sine), Math.abs(cosine));
      const dx = (sine / norm) * (halfWidth + distance), dy = (cosine / norm) * (halfHeight + distance);
      const label = this.createCentredLabel([x + dx, y - dy], text, fontPx);
      if (label) return label;
    }
    return null;
  }

  /** Return a text centred on the point, or null if it would be covered or leave the view. */
  createCentredLabel([x, y], text, fontPx = FONT_PX) {
    const [halfWidth, halfHeight] = this.measureText(text, fontPx), [left, top, width, height] = this.viewBox;
    const isInView = x - halfWidth > left && x + halfWidth < left + width && y - halfHeight > top && y + halfHeight < top + height;
    const isOverlapping = ([x0, y0, halfWidth0, halfHeight0]) =>
      Math.abs(x - x0) < halfWidth + halfWidth0 && Math.abs(y - y0) < halfHeight + halfHeight0;
    if (!isInView || this.occupiedBoxes.some(isOverlapping)) return null;
    this.occupiedBoxes.push([x, y, halfWidth, halfHeight]);
    return createSvg("text", { x, y, "font-size": fontPx * this.scale, "text-anchor": "middle", "dominant-baseline": "central" }, text);
  }

  /** Return half the width and half the height, with a margin of one pixel at each end. */
  measureText(text, fontPx) {
    const width = (textContext.measureText(text).width * fontPx) / FONT_PX + 2;
    return [(width * this.scale) / 2, (LINE_HEIGHT * fontPx * this.scale) / 2];
  }
}
