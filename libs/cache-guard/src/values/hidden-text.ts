import { digest } from './digest.js';

const MOST_REMEMBERED = 5000;
const LONGEST_REMEMBERED = 400;

const remembered = new Map<string, string>();

/** What a key holds in place of a text that may be a secret. Keys show in Redis, logs, events, spans and `hotKeys`. */
export function hiddenText(text: string): string {
  // A hash costs more than the rest of a key, and hits repeat their texts.
  let hidden = remembered.get(text);
  if (hidden !== undefined) return hidden;
  hidden = `#${digest(text)}`;
  if (remembered.size >= MOST_REMEMBERED) remembered.clear();
  if (text.length <= LONGEST_REMEMBERED) remembered.set(text, hidden);
  return hidden;
}
