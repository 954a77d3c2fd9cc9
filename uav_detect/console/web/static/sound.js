// Alarm tones. They loop in the audio thread, so a background tab keeps sounding.

const PATTERNS = {
  alarm: { period: 1, notes: [[0, 960], [0.25, 720], [0.5, 960]] }, // start in s, frequency in Hz
  fault: { period: 4, notes: [[0, 440], [0.25, 330]] },
};
const NOTE_DURATION_S = 0.2;

const context = new AudioContext();
let source = null, currentName = "";

// A browser plays sound only after the user has touched the page.
for (const type of ["click", "keydown"]) addEventListener(type, () => context.resume(), true);

export const isSoundEnabled = () => context.state === "running";

/** Play the named pattern until another is set; "" is silence. */
export function setSound(name) {
  if (name === currentName) return;
  source?.stop();
  [source, currentName] = [null, name];
  if (!name) return;
  const { period, notes } = PATTERNS[name], rate = context.sampleRate;
  const buffer = context.createBuffer(1, period * rate, rate), samples = buffer.getChannelData(0);
  for (const [start, frequency] of notes) {
    for (let index = 0; index < NOTE_DURATION_S * rate; index++) {
      const envelope = Math.min(1, 8 * Math.sin((Math.PI * index) / (NOTE_DURATION_S * rate)));
      samples[Math.round(start * rate) + index] = 0.5 * envelope * Math.sin((2 * Math.PI * frequency * index) / rate);
    }
  }
  source = new AudioBufferSourceNode(context, { buffer, loop: true });
  source.connect(context.destination);
  source.start();
}
