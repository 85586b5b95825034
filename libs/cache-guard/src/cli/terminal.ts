import type { Writable } from 'node:stream';
import { SCAN_STEP } from '../redis/connection/router.js';
import type { Page } from '../redis/inspection.js';

const STEPS_PER_UPDATE = 10;

/** Writes results to stdout, and all else to stderr. */
export class Terminal {
  private progress = '';

  constructor(
    private readonly stdout: Writable & { isTTY?: boolean },
    private readonly stderr: Writable & { isTTY?: boolean },
  ) {}

  /** Prints lines that are safe already. It resolves when they have been taken, so a slow reader slows the scan. */
  async print(lines: readonly string[]): Promise<void> {
    if (lines.length === 0) return;
    if (this.stdout.isTTY) this.showProgress('');
    await new Promise((resolve) => this.stdout.write(`${lines.join('\n')}\n`, resolve));
  }

  /** Prints a note or an error. It may repeat the user's words or Redis's, so a URL with a login or a query is hidden. */
  tell(message: string): void {
    this.showProgress('');
    this.stderr.write(`${escaped(message.replace(/(rediss?:\/\/).*[@?][^\s"]*/gis, '$1***'))}\n`);
  }

  /** Passes the pages on, and shows how far the scan has got if stderr is a terminal. */
  async *track(pages: AsyncIterable<Page>): AsyncGenerator<Page> {
    let steps = 0;
    try {
      for await (const page of pages) {
        if (page.isStep && ++steps % STEPS_PER_UPDATE === 0) {
          this.showProgress(`Scanning Redis: about ${count(steps * SCAN_STEP)} keys so far`);
        }
        yield page;
      }
    } finally {
      this.showProgress('');
    }
  }

  /** Replaces the line of progress; `''` wipes it. */
  showProgress(text: string): void {
    if (!this.stderr.isTTY || text === this.progress) return;
    this.stderr.write(`\r${text.padEnd(this.progress.length)}\r`);
    this.progress = text;
  }
}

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
