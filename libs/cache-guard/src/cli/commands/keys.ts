import { isLive } from '../../redis/inspection.js';
import { FingerprintSet } from '../../support/fingerprint-set.js';
import { json, shown } from '../output/text.js';
import type { Invocation } from './command.js';

/** Prints each key that has a live entry, as the scan finds it. After a failure the JSON array is left open. */
export async function keys({ operands: [prefix = ''], flags, session, terminal }: Invocation): Promise<void> {
  const seen = new FingerprintSet();
  let printed = 0;
  const lineOf = flags.json ? (key: string): string => `${printed++ === 0 ? '[' : ','}${json(key)}` : shown;
  for await (const { entries } of terminal.track(session.browser.from(prefix))) {
    await terminal.print(entries.filter((entry) => isLive(entry) && seen.add(entry.key)).map(({ key }) => lineOf(key)));
  }
  if (flags.json) await terminal.print([printed === 0 ? '[]' : ']']);
}
