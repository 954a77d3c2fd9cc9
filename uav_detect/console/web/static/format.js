// Text for times, classes, marks and positions.

export const CLASSES = ["drone", "bird", "airplane", "helicopter", "unknown"];
export const MARKS = { drone: "Drone", bird: "Bird", false_alarm: "False alarm" };

export const capitalizeText = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const formatClock = (seconds) => new Date(seconds * 1000).toLocaleTimeString();
export const formatDay = (seconds) => new Date(seconds * 1000).toLocaleDateString([], { dateStyle: "full" });
export const getLabelClass = (label) => (label === "drone" ? "drone" : label === "unknown" ? "unknown" : "other");
export const getMediaUrl = (incident, suffix) => `api/media/${incident.id}${suffix}?${incident.image_version}`;
export const formatSource = (fault) => (fault.camera ? `Camera ${fault.camera}` : "Fusion");

export function formatDuration(record) {
  if (!record.end_time) return "ongoing";
  const seconds = Math.round(record.end_time - record.start_time);
  if (seconds < 120) return `${seconds} s`;
  return seconds < 7200 ? `${Math.round(seconds / 60)} min` : `${(seconds / 3600).toFixed(1)} h`;
}

export function formatLocation({ position, bearing }) {
  if (position && !(bearing?.time > position.time + 2)) {
    const { east, north, up, speed } = position;
    const formatOffset = (value, letters) => `${Math.abs(value).toFixed(0)} m ${letters[Number(value < 0)]}`;
    return `${formatOffset(east, "EW")}, ${formatOffset(north, "NS")}, ${up.toFixed(0)} m up, ${speed.toFixed(0)}\u00a0m/s`;
  }
  if (bearing?.azimuth == null) return "";
  return `bearing ${bearing.azimuth.toFixed(0)}°, ${bearing.elevation.toFixed(0)}° up from ${bearing.camera}`;
}

export function formatCameras({ cameras }) {
  return cameras.length > 4 ? `${cameras.slice(0, 3).join(", ")} and ${cameras.length - 3} more` : cameras.join(", ");
}
