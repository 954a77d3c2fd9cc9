// The site from above, north up. The drawing's units are metres, with y pointing south.

import { createHtml, createSvg, renderIfChanged } from "./dom.js";
import { getLabelClass } from "./format.js";
import { LabelLayout, SMALL_FONT_PX } from "./labels.js";
import { computeCentroid, createShape, formatPoints, listShapes } from "./overlay.js";

const MIN_RADIUS_M = 50, ZOOM_STEP = 1.5, MAX_CLICK_DISTANCE_PX = 5;
const STATION_RADIUS_PX = 5, TARGET_RADIUS_PX = 6;
const RING_LABEL_AZIMUTHS = [100, 145, 190, 235, 280, 325, 10, 55]; // in order of preference
const MAX_FULL_FONT_STATION_COUNT = 8;

const toPoint = ({ east, north }) => [east, -north];

function offsetPoint([x, y], azimuth, distance) {
  const angle = (azimuth * Math.PI) / 180;
  return [x + distance * Math.sin(angle), y - distance * Math.cos(angle)];
}

export class Plan {
  /** `onClick` gets [east, north]. Dragging pans, and the buttons zoom. */
  constructor(container, onClick = () => {}) {
    this.background = createSvg("g");
    this.foreground = createSvg("g");
    this.svg = createSvg("svg", { role: "img", "aria-label": "Plan of the site" }, this.background, this.foreground);
    this.view = null; // x, y and radius; null fits the site
    const createButton = (text, label, getView) =>
      createHtml("button", { "aria-label": label, title: label, onclick: () => this.setView(getView()) }, text);
    const scaleView = (factor) => ({ ...this.shownView, radius: this.shownView.radius * factor });
    container.append(
      this.svg,
      createHtml("span", { class: "north" }, "↑ N"),
      createHtml(
        "div",
        { class: "zoom" },
        createButton("+", "Zoom in", () => scaleView(1 / ZOOM_STEP)),
        createButton("−", "Zoom out", () => scaleView(ZOOM_STEP)),
        createButton("Fit", "Fit the site", () => null),
      ),
    );
    this.controls = container.querySelectorAll(".north, .zoom");
    let drag = null;
    this.svg.onpointerdown = (event) => {
      drag = { x: event.clientX, y: event.clientY, view: this.shownView };
      this.svg.setPointerCapture(event.pointerId);
    };
    this.svg.onpointermove = (event) => {
      if (!drag) return;
      const dx = event.clientX - drag.x, dy = event.clientY - drag.y, { view } = drag;
      drag.hasMoved ||= Math.hypot(dx, dy) > MAX_CLICK_DISTANCE_PX;
      if (drag.hasMoved) this.setView({ ...view, x: view.x - dx * this.scale, y: view.y - dy * this.scale });
    };
    this.svg.onpointerup = this.svg.onpointercancel = (event) => {
      const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(this.svg.getScreenCTM().inverse());
      if (drag && !drag.hasMoved && event.type === "pointerup") onClick([x, -y]);
      drag = null;
    };
  }

  setView(view) {
    this.view = view;
    this.renderScene(this.scene);
  }

  /** `targets` are 3D tracks with a `trail` of points; `bearings` have a camera, a label and an azimuth. */
  renderScene(scene) {
    const { configuration, targets = [], bearings = [], draft } = (this.scene = scene);
    const cameras = scene.cameras.filter((camera) => "east" in camera), zones = listShapes(configuration, "");
    const zonePoints = (zone) => zone.points.map(([east, north]) => [east, -north]);
    const fixedPoints = [...cameras.map(toPoint), ...zones.flatMap(zonePoints)];
    const view = (this.shownView = this.view ?? fitView(fixedPoints, targets.flatMap((t) => [t, ...t.trail]).map(toPoint)));
    const width = this.svg.clientWidth || 400, height = this.svg.clientHeight || 400;
    const scale = (this.scale = (2 * view.radius) / Math.min(width, height));
    const viewBox = [view.x - (width * scale) / 2, view.y - (height * scale) / 2, width * scale, height * scale];
    this.svg.setAttribute("viewBox", viewBox.join(" "));
    const createDot = ([cx, cy], radius) => createSvg("circle", { cx, cy, r: radius * scale });

    // Labels in order of priority: stations, zones, targets and rings.
    const layout = new LabelLayout(viewBox, scale);
    for (const element of this.controls) layout.reserveElement(element);
    for (const camera of cameras) layout.reserveMarker(toPoint(camera), STATION_RADIUS_PX);
    const stationFontPx = cameras.length > MAX_FULL_FONT_STATION_COUNT ? SMALL_FONT_PX : undefined;
    const stations = cameras.map((camera) => {
      const label = layout.createLabel(toPoint(camera), camera.name, camera.azimuth + 180, stationFontPx); // away from its wedge
      return createSvg("g", { class: `station ${camera.health}` }, createDot(toPoint(camera), STATION_RADIUS_PX), label, createSvg("title", {}, camera.name));
    });
    const zoneLabels = zones.map((zone) => {
      const centre = computeCentroid(zonePoints(zone));
      return createSvg("g", { class: "zone" }, layout.createCentredLabel(centre, zone.name) ?? layout.createLabel(centre, zone.name, 0));
    });
    const rings = listRings(view, Math.hypot(viewBox[2], viewBox[3]) / 2);

    renderIfChanged(this.background, [viewBox, configuration, cameras.map((c) => [c.name, c.health])], () => [
      configuration?.site_image && createSiteImage(configuration),
      createSvg("g", { class: "rings" }, rings.map((r) => createSvg("circle", { r }))),
      cameras.map((camera) => createWedge(camera, Math.min(0.5, 1.5 / cameras.length))),
      zones.map((zone) => createShape({ kind: zone.kind }, zonePoints(zone), scale)),
      stations,
      zoneLabels,
    ]);
    const lines = bearings.flatMap(({ camera, label, azimuth }) =>
      cameras.filter(({ name }) => name === camera).map(toPoint).map((start) => {
        const points = formatPoints([start, offsetPoint(start, azimuth, 100 * view.radius)]);
        return createSvg("polyline", { class: `bearing ${getLabelClass(label)}`, points });
      }),
    );
    for (const target of targets) layout.reserveMarker(toPoint(target), TARGET_RADIUS_PX);
    const markers = targets.map((target) => {
      const point = toPoint(target), height = `↑${target.up.toFixed(0)} m`;
      return createSvg(
        "g",
        { class: `target ${getLabelClass(target.label)}` },
        createSvg("polyline", { points: formatPoints([...target.trail.map(toPoint), point]) }),
        createDot(point, TARGET_RADIUS_PX),
        layout.createLabel(point, `${target.label} ${height}`, 0) ?? layout.createLabel(point, height, 0),
      );
    });
    const ringLabels = createSvg("g", { class: "rings" }, rings.map((radius) => createRingLabel(layout, radius)));
    this.foreground.replaceChildren(ringLabels, ...lines, ...markers, ...(draft ? [createShape(draft, zonePoints(draft), scale)] : []));
  }
}

/** Fit the site, and widen in steps for targets outside it, so that the view seldom changes. */
function fitView(fixedPoints, movingPoints) {
  const [x, y] = [0, 1].map((axis) => {
    const values = fixedPoints.length ? fixedPoints.map((point) => point[axis]) : [0];
    return (Math.min(...values) + Math.max(...values)) / 2;
  });
  const computeExtent = (points) => points.reduce((max, p) => Math.max(max, Math.abs(p[0] - x), Math.abs(p[1] - y)), 0);
  let radius = Math.max(MIN_RADIUS_M, 1.35 * computeExtent(fixedPoints));
  while (radius < 1.05 * computeExtent(movingPoints)) radius *= ZOOM_STEP;
  return { x, y, radius };
}

function createSiteImage({ site_image: { east, north, width, rotation }, revision }) {
  const transform = `translate(${east} ${-north}) rotate(${rotation})`, height = 10 * width; // the width decides the scale
  return createSvg("image", { href: `api/site-image?${revision}`, x: -width / 2, y: -height / 2, width, height, transform });
}

/** Return the radii of the visible range rings around the origin, at a round spacing. */
function listRings(view, halfDiagonal) {
  const power = 10 ** Math.floor(Math.log10(view.radius / 4));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= view.radius / 4);
  const distance = Math.hypot(view.x, view.y), rings = [];
  for (let index = Math.max(1, Math.ceil((distance - halfDiagonal) / step)); index * step < distance + halfDiagonal; index++) {
    rings.push(Number((index * step).toPrecision(6)));
  }
  return rings;
}

function createRingLabel(layout, radius) {
  for (const azimuth of RING_LABEL_AZIMUTHS) {
    const label = layout.createCentredLabel(offsetPoint([0, 0], azimuth, radius), `${radius} m`, SMALL_FONT_PX);
    if (label) return label;
  }
  return null;
}

function createWedge(camera, opacity) {
  const origin = toPoint(camera), { azimuth, fov, range } = camera;
  const arc = Array.from({ length: 17 }, (_, index) => offsetPoint(origin, azimuth + fov * (index / 16 - 0.5), range));
  return createSvg("polygon", { class: `wedge ${camera.health}`, opacity, points: formatPoints([origin, ...arc]) });
}
