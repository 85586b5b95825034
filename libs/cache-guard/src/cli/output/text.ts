// Control characters, line breaks, and the invisible ones that reorder or hide text.
const UNSAFE = /[\p{Cc}\p{Cf}\p{Cs}\p{Zl}\p{Zp}]/gu;
const NEEDS_QUOTES = /^$|^["\s]|\s$/;
const BYTE_UNITS = ['B', 'KiB', 'MiB', 'GiB', 'TiB'];
const TIME_UNITS = [
  ['d', 86_400_000],
  ['h', 3_600_000],
  ['min', 60_000],
  ['s', 1000],
] as const;

/** The text with JSON's escapes for whatever a terminal could act on. */
export function escaped(text: string): string {
  const escape = (unit: string): string => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`;
  return text.replace(UNSAFE, (character) => character.split('').map(escape).join(''));
}

/** JSON that is safe for a terminal. `Infinity` becomes `null`. */
export function json(value: unknown, indent?: number): string {
  return JSON.stringify(value, undefined, indent).split('\n').map(escaped).join('\n');
}

/** A key or tag as it is, or as a JSON string where that would be unsafe or unclear. */
export function shown(text: string): string {
  return NEEDS_QUOTES.test(text) || escaped(text) !== text ? json(text) : text;
}

/** A count, with commas. */
export function count(number: number): string {
  return number.toLocaleString('en-US');
}

/** A count and its noun. */
export function counted(number: number, one: string, many = `${one}s`): string {
  return `${count(number)} ${number === 1 ? one : many}`;
}

/** A size, such as `1.5 KiB`. */
export function size(bytes: number): string {
  const power = Math.min(BYTE_UNITS.length - 1, Math.floor(Math.log2(Math.max(1, bytes)) / 10));
  return `${(bytes / 1024 ** power).toFixed(power === 0 ? 0 : 1)} ${BYTE_UNITS[power]}`;
}

/** A length of time, in its two largest units. */
export function duration(ms: number): string {
  const at = TIME_UNITS.findIndex(([, length]) => ms >= length);
  if (at < 0) return `${Math.round(ms)} ms`;
  const [unit, length] = TIME_UNITS[at]!;
  const [nextUnit, nextLength] = TIME_UNITS[at + 1] ?? ['', Infinity];
  const rest = Math.floor((ms % length) / nextLength);
  return `${count(Math.floor(ms / length))} ${unit}${rest > 0 ? ` ${rest} ${nextUnit}` : ''}`;
}

/** Lines with their columns aligned. The columns from `numbersFrom` on are aligned to the right. */
export function table(rows: readonly (readonly string[])[], numbersFrom = Infinity): string[] {
  const widths = rows[0]?.map((_, column) => Math.max(...rows.map((row) => row[column]!.length))) ?? [];
  const pad = (cell: string, column: number): string =>
    column < numbersFrom ? cell.padEnd(widths[column]!) : cell.padStart(widths[column]!);
  return rows.map((row) => row.map(pad).join('  ').trimEnd());
}
