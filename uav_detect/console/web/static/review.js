// The review view: stored incidents and faults, by day.

import { model, requestJson } from "./api.js";
import { createHtml, renderIfChanged, selectElement, setOptions } from "./dom.js";
import { CLASSES, MARKS, capitalizeText, formatCameras, formatClock, formatDay, formatDuration, formatSource } from "./format.js";
import { createCrop, showIncident } from "./incident.js";

const PAGE_SIZE = 48, MAX_PAGE_SIZE = 1000, MIN_REFRESH_PERIOD_MS = 1000;

const fields = selectElement("#filters").elements;
let records = [], loadedRevision = null, loadTime = 0, requestCount = 0;

function getFilters() {
  const filters = { camera: fields.camera.value, label: fields.label.value, mark: fields.mark.value };
  if (!fields.day.value) return filters;
  const date = new Date(`${fields.day.value}T00:00`);
  return { ...filters, since: date.getTime() / 1000, until: date.setDate(date.getDate() + 1) / 1000 };
}

function createIncidentCard(incident) {
  const tag = incident.mark ? ["marked", MARKS[incident.mark]] : incident.is_alarm ? ["alarm", "Alarm"] : null;
  return createHtml(
    "button",
    { class: "card", onclick: () => showIncident(incident.id) },
    createCrop(incident),
    tag && createHtml("span", { class: `tag ${tag[0]}` }, tag[1]),
    createHtml("b", {}, `${capitalizeText(incident.label)} · ${formatDuration(incident)}`),
    createHtml("small", {}, formatClock(incident.start_time)),
    createHtml("small", {}, formatCameras(incident)),
  );
}

const createFaultRow = (fault) =>
  createHtml(
    "div",
    { class: "fault-row" },
    createHtml("b", {}, formatSource(fault)),
    createHtml("span", {}, `${formatClock(fault.start_time)} · ${formatDuration(fault)}`),
    createHtml("span", { class: "muted" }, fault.message),
  );

function renderRecords(isFaults, hasFilter) {
  const days = new Map();
  for (const record of records) {
    const day = formatDay(record.start_time);
    if (!days.has(day)) days.set(day, []);
    days.get(day).push(record);
  }
  const emptyText = `No ${isFaults ? "fault" : "incident"} ${hasFilter ? "matches these filters" : "has been recorded"}.`;
  renderIfChanged(selectElement("#results"), [records, emptyText], () => [
    [...days].map(([day, items]) => [
      createHtml("h2", {}, day),
      createHtml("div", { class: isFaults ? "panel" : "cards" }, items.map(isFaults ? createFaultRow : createIncidentCard)),
    ]),
    !records.length && createHtml("p", { class: "empty" }, emptyText),
  ]);
}

/** Append the next page, or load all that is shown again. */
async function loadRecords(isNextPage = false) {
  const filters = getFilters(), isFaults = fields.table.value === "faults", requestNumber = ++requestCount;
  fields.label.disabled = fields.mark.disabled = selectElement("#csv").parentNode.hidden = isFaults;
  for (const format of ["csv", "geojson"]) selectElement(`#${format}`).href = `api/incidents.${format}?${new URLSearchParams(filters)}`;
  const limit = isNextPage ? PAGE_SIZE : Math.min(Math.max(records.length, PAGE_SIZE), MAX_PAGE_SIZE);
  const query = new URLSearchParams({ ...filters, limit, before: isNextPage ? records.at(-1).id : "" });
  const page = await requestJson(`${fields.table.value}?${query}`);
  if (requestNumber !== requestCount) return;
  records = isNextPage ? [...records, ...page] : page;
  selectElement("#more").hidden = page.length < limit;
  renderRecords(isFaults, Object.values(filters).some(Boolean));
}

selectElement("#filters").onchange = () => {
  records = [];
  loadRecords();
};
selectElement("#more").onclick = () => loadRecords(true);
setOptions(fields.label, [["", "All"], ...CLASSES.map((name) => [name, capitalizeText(name)])]);
setOptions(fields.mark, [["", "All"], ["none", "Not marked"], ...Object.entries(MARKS)]);

export function renderReview() {
  setOptions(fields.camera, [["", "All"], ...model.state.cameras.map(({ name }) => [name, name])]);
  if (model.state.revision !== loadedRevision && Date.now() - loadTime > MIN_REFRESH_PERIOD_MS) {
    [loadedRevision, loadTime] = [model.state.revision, Date.now()];
    loadRecords();
  }
}
