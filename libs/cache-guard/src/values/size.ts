// Fitted to the heap that plans of many shapes held on Node 20.
const FIXED_BYTES = 100;
/** A plan and the list of its parts. An object may also need a list of keys that no other shares. */
const BYTES_PER_ARRAY = 85;
const BYTES_PER_OBJECT = 185;
/** A place in that list, and the header of a string or the box of a fraction. */
const BYTES_PER_PART = 24;
const WIDE_CHARACTER = /[^\0-\xff]/;

const WINDOW = 16;
const FEWEST_WINDOWS = 16;
/** A long text has a window for each so many characters. */
const STRIDE = 512;
const GOLDEN_RATIO = 0.618034;

const BRACE = 0x7b;
const BRACKET = 0x5b;
const COMMA = 0x2c;
const SPACE = 0x20;

/** Estimates the heap that a snapshot of this text holds: the text at first, and then the plan, which is larger. */
export function estimateBytes(text: string): number {
  const characters = text.length * (WIDE_CHARACTER.test(text) ? 2 : 1);
  return Math.ceil(FIXED_BYTES + characters + structureBytes(text));
}

/** Reading all of a long text would cost as much as parsing it, so windows are sampled from end to end. */
function structureBytes(text: string): number {
  const { length } = text;
  if (length <= WINDOW * FEWEST_WINDOWS) return weigh(text, 0, length);
  const windows = Math.max(FEWEST_WINDOWS, Math.ceil(length / STRIDE));
  const step = length / windows;
  let bytes = 0;
  for (let window = 0; window < windows; window++) {
    // Uneven, or the windows could all fall on the same field of a list's rows.
    const from = Math.floor(window * step + ((window * GOLDEN_RATIO) % 1) * (step - WINDOW));
    bytes += weigh(text, from, from + WINDOW);
  }
  return (bytes * step) / WINDOW;
}

function weigh(text: string, from: number, to: number): number {
  let bytes = 0;
  for (let at = from; at < to; at++) {
    const code = text.charCodeAt(at);
    if (code === BRACE) bytes += BYTES_PER_OBJECT + BYTES_PER_PART;
    else if (code === BRACKET) bytes += BYTES_PER_ARRAY + BYTES_PER_PART;
    // With a space behind it, it is prose.
    else if (code === COMMA && text.charCodeAt(at + 1) !== SPACE) bytes += BYTES_PER_PART;
  }
  return bytes;
}
