// The live view: cameras, the plan and the current incidents.

import { model } from "./api.js";
import { CameraView } from "./camera.js";
import { createHtml, renderIfChanged, selectElement } from "./dom.js";
import { capitalizeText, formatCameras, formatClock, formatDuration, formatLocation } from "./format.js";
import { createCrop, showIncident } from "./incident.js";
import { listShapes } from "./overlay.js";
import { Plan } from "./plan.js";

const TRAIL_DURATION_S = 20;

const cameraViews = new Map();
const plan = new Plan(selectElement("#live-plan"));
let trails = new Map();

function getCameraView(name) {
  if (!cameraViews.has(name)) {
    const view = new CameraView(name);
    view.element.onclick = () => view.element.toggleAttribute("data-enlarged");
    cameraViews.set(name, view);
  }
  return cameraViews.get(name);
}

function createIncidentRow(incident) {
  const title = `${capitalizeText(incident.label)} · ${formatClock(incident.start_time)} · ${formatDuration(incident)}`;
  return createHtml(
    "button",
    { class: `incident-row${incident.is_alarm && !incident.end_time ? " alarm" : ""}`, onclick: () => showIncident(incident.id) },
    createCrop(incident),
    createHtml("span", {}, createHtml("b", {}, title), createHtml("small", {}, formatCameras(incident)), createHtml("small", { class: "location" })),
  );
}

export function renderLive() {
  const { state: { cameras, targets, incidents, time }, configuration } = model;
  const grid = selectElement("#cameras"), names = cameras.map((camera) => camera.name);
  grid.dataset.columns = Math.min(Math.ceil(Math.sqrt(names.length)), 4);
  renderIfChanged(grid, names, () =>
    names.length ? names.map((name) => getCameraView(name).element) : createHtml("p", { class: "empty" }, "No camera has been found yet."),
  );
  const alarmIds = new Set(incidents.filter((item) => item.is_alarm).map((item) => item.id));
  for (const camera of cameras) {
    const isAlarm = camera.tracks.some((track) => alarmIds.has(track.incident));
    getCameraView(camera.name).renderCamera(camera, listShapes(configuration, camera.name), isAlarm);
  }

  const extendTrail = (target) => [...(trails.get(target.id) ?? []).filter((p) => time - p.time < TRAIL_DURATION_S), { ...target, time }];
  trails = new Map(targets.map((target) => [target.id, extendTrail(target)]));
  selectElement("#live-plan").hidden = !targets.length && !cameras.some((camera) => "east" in camera);
  plan.renderScene({
    cameras,
    configuration,
    targets: targets.map((target) => ({ ...target, trail: trails.get(target.id) })),
    bearings: cameras.flatMap(({ name, tracks }) => tracks.filter((t) => "azimuth" in t).map((t) => ({ ...t, camera: name }))),
  });

  const rows = [...incidents].reverse(), list = selectElement("#current");
  const key = rows.map((item) => [item.id, item.label, item.cameras, item.end_time, item.is_alarm, item.image_version]);
  renderIfChanged(list, key, () => (rows.length ? rows.map(createIncidentRow) : createHtml("p", { class: "empty" }, "No incident in progress.")));
  list.querySelectorAll(".location").forEach((element, index) => (element.textContent = formatLocation(rows[index])));
}
