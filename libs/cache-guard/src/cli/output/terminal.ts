import type { Writable } from 'node:stream';
import { SCAN_STEP } from '../../redis/connection/router.js';
import type { Page } from '../../redis/inspection.js';
import { count, escaped } from './text.js';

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
