// Boxes and polygons over an image or a video, in the camera's pixels.

import { createSvg } from "./dom.js";
import { getLabelClass } from "./format.js";

const MARGIN_PX = 5, FONT_PX = 12; // on the screen

export const formatPoints = (points) => points.map((point) => point.join(",")).join(" ");
export const computeCentroid = (points) => [0, 1].map((axis) => points.reduce((sum, point) => sum + point[axis], 0) / points.length);

/** Draw rows of [id, label, score, left, top, width, height], and {kind, points, name} in fractions. */
export function drawOverlay(svg, [width, height], rows, shapes = []) {
  const scale = Math.max(width / (svg.clientWidth || width), height / (svg.clientHeight || height));
  const margin = MARGIN_PX * scale, fontSize = FONT_PX * scale, labelAreas = [];
  const createText = (x, y, text) => createSvg("text", { x, y, "font-size": fontSize }, text);
  const polygons = shapes.map((shape) => createShape(shape, shape.points.map(([x, y]) => [x * width, y * height]), scale));
  const boxes = rows.map(([, label, , left, top, boxWidth, boxHeight]) => {
    const textWidth = 0.62 * fontSize * label.length, x = Math.max(0, Math.min(left - margin, width - textWidth));
    const isFree = (y) =>
      y > fontSize && y < height &&
      labelAreas.every(([x0, x1, y0]) => x > x1 || x + textWidth < x0 || Math.abs(y - y0) > fontSize);
    const y = [top - 1.8 * margin, top + boxHeight + margin + fontSize].find(isFree);
    if (y) labelAreas.push([x, x + textWidth, y]);
    const outline = { x: left - margin, y: top - margin, width: boxWidth + 2 * margin, height: boxHeight + 2 * margin };
    return createSvg("g", { class: `box ${getLabelClass(label)}` }, createSvg("rect", outline), y && createText(x, y, label));
  });
  svg.setAttribute("viewBox", `0 0 ${width} ${height}`);
  svg.replaceChildren(...polygons, ...boxes);
}

/** Return a mask, a zone or a draft. `scale` is the size of a screen pixel in the units of `points`. */
export function createShape({ kind, name }, points, scale) {
  const [x, y] = computeCentroid(points);
  return createSvg(
    "g",
    { class: `shape ${kind}` },
    createSvg("polygon", { points: formatPoints(points) }),
    name && createSvg("text", { x, y, "font-size": FONT_PX * scale, "text-anchor": "middle" }, name),
    kind === "draft" && points.map(([cx, cy]) => createSvg("circle", { cx, cy, r: 4 * scale })),
  );
}

/** Return the masks and zones of a camera, or of the map if `camera` is empty. */
export function listShapes(configuration, camera) {
  const selectShapes = (key, kind) =>
    (configuration?.[key] ?? []).map((item, index) => ({ ...item, kind, key, index })).filter((item) => item.camera === camera);
  return [...selectShapes("masks", "mask"), ...selectShapes("zones", "zone")];
}
