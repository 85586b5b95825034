import { constants as limits } from 'node:buffer';
import { brotliCompressSync, brotliDecompressSync, constants } from 'node:zlib';

/** Starts a compressed value. No other value's text does, so the first release takes the entry for a miss. */
const MARK = '%';
const SHORTEST = 1024;
/** Higher levels hold the event loop several times as long, for a few per cent. */
const FAST = { params: { [constants.BROTLI_PARAM_QUALITY]: 2 } };

/** The text as Brotli in base64, where it is long enough for that to save room. */
export function compressed(text: string): string {
  if (text.length < SHORTEST) return text;
  const packed = MARK + brotliCompressSync(text, FAST).toString('base64');
  return packed.length < Buffer.byteLength(text) ? packed : text;
}

/** The text of a stored value, compressed or not; `undefined` if it is damaged. */
export function expanded(stored: string): string | undefined {
  if (stored[0] !== MARK) return stored;
  try {
    const packed = Buffer.from(stored.slice(1), 'base64');
    return brotliDecompressSync(packed, { maxOutputLength: limits.MAX_STRING_LENGTH }).toString();
  } catch {
    return undefined;
  }
}
