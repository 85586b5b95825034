// Fitted to the heap that entries of several shapes held on Node 20 after two hits: the text, and the plan.
const FIXED_BYTES = 150;
const BYTES_PER_CHARACTER = 3;
const BYTES_PER_OBJECT = 100;
const SAMPLED_OBJECTS = 32;

/** Estimates the heap that a snapshot of this text holds once it is being hit. */
export function estimateBytes(text: string): number {
  const objects = estimateCount(text, '{') + estimateCount(text, '[');
  return Math.ceil(FIXED_BYTES + text.length * BYTES_PER_CHARACTER + objects * BYTES_PER_OBJECT);
}

/** Counts the first few, and takes the rest of the text to be as dense. */
function estimateCount(text: string, character: string): number {
  let from = 0;
  for (let count = 0; count < SAMPLED_OBJECTS; count++) {
    from = text.indexOf(character, from) + 1;
    if (from === 0) return count;
  }
  return (SAMPLED_OBJECTS * text.length) / from;
}
