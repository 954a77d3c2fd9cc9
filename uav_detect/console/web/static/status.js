// The header of every view: health, alarms, faults and the lost connection.

import { isConnectionLost, model, requestJson } from "./api.js";
import { createHtml, renderIfChanged, selectElement } from "./dom.js";
import { capitalizeText, formatCameras, formatClock, formatSource } from "./format.js";
import { isSoundEnabled, setSound } from "./sound.js";

const MAX_FAULT_BANNER_COUNT = 2;

let silencedOutageTime = 0;

function createBanner(kind, title, text, action) {
  const button = action && createHtml("button", { onclick: action }, "Acknowledge");
  return createHtml("div", { class: `banner ${kind}` }, createHtml("p", {}, createHtml("b", {}, title), " ", text), button);
}

const acknowledgeRecords = (table, records) =>
  Promise.all(records.map((record) => requestJson(`${table}/${record.id}/acknowledge`, "POST")));

function listBanners(alarms, faults, problems) {
  const banners = [];
  if (alarms.length) {
    const alarm = alarms.findLast((item) => !item.end_time) ?? alarms.at(-1);
    const title = `${capitalizeText(alarm.label)} ${alarm.end_time ? "was seen" : "detected"}`;
    const parts = [formatClock(alarm.start_time), alarm.zones.join(", "), formatCameras(alarm)];
    if (alarms.length > 1) parts.push(`${alarms.length} alarms`);
    banners.push(["alarm", title, parts.filter(Boolean).join(" · "), () => acknowledgeRecords("incidents", alarms)]);
  }
  const groups = faults.length > MAX_FAULT_BANNER_COUNT ? [faults] : faults.map((fault) => [fault]);
  for (const group of groups) {
    const action = group.some((fault) => !fault.is_acknowledged) && (() => acknowledgeRecords("faults", group));
    const names = group.map((fault) => fault.camera || "fusion").join(", ");
    const texts = group.length > 1 ? [`${group.length} faults`, names] : [formatSource(group[0]), group[0].message];
    banners.push(["fault", ...texts, action]);
  }
  return [...banners, ...problems.map((problem) => ["warning", "", capitalizeText(problem), false])];
}

function describeHealth({ cameras, faults, problems, is_armed: isArmed }) {
  const count = cameras.filter((camera) => ["ok", "warning"].includes(camera.health)).length;
  const isDegraded = problems.length || !isArmed || cameras.some((camera) => camera.health !== "ok");
  const level = faults.length || !count ? "fault" : isDegraded ? "warning" : "ok";
  return [level, `${count} of ${cameras.length} watching${isArmed ? "" : " · not armed"}`];
}

export function renderStatus() {
  const isLost = isConnectionLost(), state = model.state;
  const alarms = state?.incidents.filter((item) => item.is_alarm && !item.is_acknowledged) ?? [];
  const faults = state?.faults ?? [];
  let banners = listBanners(alarms, faults, state?.problems ?? []);
  let sound = alarms.length ? "alarm" : faults.some((fault) => !fault.is_acknowledged) ? "fault" : "";
  if (isLost) {
    const isSilenced = silencedOutageTime === model.lastStateTime;
    const text = `Nothing has been shown since ${formatClock(model.lastStateTime / 1000)}. Reconnecting.`;
    const silenceOutage = () => {
      silencedOutageTime = model.lastStateTime;
      renderStatus();
    };
    banners = [["lost", "No connection to the console.", text, !isSilenced && silenceOutage]];
    sound = isSilenced ? "" : sound || "fault";
  }
  const key = [banners.map((banner) => banner.map(String)), [...alarms, ...faults].map((item) => item.id)];
  renderIfChanged(selectElement("#banners"), key, () => banners.map((banner) => createBanner(...banner)));
  const [level, text] = isLost || !state ? ["fault", "No connection"] : describeHealth(state);
  Object.assign(selectElement("#health"), { className: `pill ${level}`, textContent: text });
  selectElement("#sound").hidden = isSoundEnabled();
  document.body.classList.toggle("lost", isLost);
  document.title = `${isLost ? "NO CONNECTION · " : alarms.length ? "ALARM · " : ""}uav_detect`;
  setSound(sound);
}
