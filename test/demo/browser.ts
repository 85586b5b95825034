import assert from 'node:assert/strict';
import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { chromium, type Browser } from 'playwright-core';

/** A context as a laptop has. */
export const DESKTOP = { viewport: { width: 1280, height: 900 } };

/** A context as a phone has: only with `isMobile` does a page without a viewport tag shrink. */
export const PHONE = { viewport: { width: 390, height: 664 }, isMobile: true, hasTouch: true };

/** Starts the Chromium that CHROMIUM names, or else the one on PATH. */
export function launchChromium(): Promise<Browser> {
  const candidates = (process.env.PATH ?? '')
    .split(delimiter)
    .flatMap((folder) => ['chromium', 'chromium-browser', 'google-chrome'].map((name) => join(folder, name)));
  const executablePath = process.env.CHROMIUM || candidates.find((path) => existsSync(path));
  assert.ok(executablePath, 'Chromium was not found. Install it, or set CHROMIUM to its path.');
  return chromium.launch({ executablePath, args: ['--disable-gpu', '--disable-quic'] });
}
