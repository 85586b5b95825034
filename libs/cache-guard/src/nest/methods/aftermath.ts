import { messageOf } from '../../support/errors.js';
import type { Site } from '../binding/site.js';
import type { AddTo } from './options.js';

/** Logs a fault in one option of a write. It must neither hide the method's own outcome nor stop the other options. */
export function logFault({ app, where }: Site, option: string, error: unknown): void {
  app.cache.log.warnOnce(`${option} of ${where}`, `${where} could not apply "${option}": ${messageOf(error)}`);
}

/** Runs one option's part of a write. Never rejects. */
export async function attempt(site: Site, option: string, action: () => unknown): Promise<void> {
  try {
    await action();
  } catch (error) {
    logFault(site, option, error);
  }
}

/** Adds a created row to its Bloom filter. Never rejects. */
export function addToFilter(site: Site, { bloom, id }: AddTo, result: unknown): Promise<void> {
  return attempt(site, 'addTo', () => site.app.cache.bloomFilter(bloom).add(id(result)));
}
