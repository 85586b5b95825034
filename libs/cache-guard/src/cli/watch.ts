import { setTimeout as sleep } from 'node:timers/promises';
import { changesByTable, isTrackedTag } from '../core/model/tracked-tags.js';
import { decodeMessage } from '../redis/bus/messages.js';
import { json, shown } from './terminal.js';
import { redisFailure, type Invocation } from './namespace-client.js';

/**
 * Prints each change on the bus. It has no channel of its own, and so does not count as an instance. It fails when
 * the connection does, since a list with a gap would mislead.
 */
export async function watch({ flags, redis, terminal }: Invocation): Promise<void> {
  const { connector, router, keys, target } = redis;
  const ending = new AbortController();
  const connecting = connector.connect(router.head?.address, { changed: ({ trouble }) => ending.abort(trouble) }, true);
  try {
    const connection = await connecting;
    connection.client.on('message', (_channel: string, text: string) => void terminal.print(linesOf(text, flags.json)));
    // Finding out which of the two is the bus would take a PUBLISH.
    const subscribe = (): Promise<unknown> =>
      connection.opening(connection.client.subscribe(keys.channel, keys.headChannel));
    await subscribe();
    terminal.tell(`Watching ${shown(target.namespace)}. Press Ctrl+C to stop.`);
    for (;;) {
      await sleep(connector.timeouts.silenceMs, undefined, { signal: ending.signal });
      // Subscribing again shows that Redis still answers, and unlike PING needs no further right.
      await subscribe();
    }
  } catch (error) {
    throw redisFailure(ending.signal.reason ?? error);
  }
}

function linesOf(text: string, asJson: boolean | undefined): string[] {
  const message = decodeMessage(text);
  if (message?.type !== 'changes') return [];
  const time = new Date().toISOString();
  // One changed row has many tags, so those of a message get one line for each table.
  const tags = message.changes.flatMap(({ kind, name }) => (kind === 'tag' ? name : []));
  const tables = Array.from(changesByTable(tags), ([name, change]) => ({ kind: 'table', name, change }));
  const others = message.changes.filter(({ kind, name }) => kind !== 'tag' || !isTrackedTag(name));
  return [...others, ...tables].map(({ kind, name, change }: { kind: string; name: string; change?: string }) => {
    if (asJson) return json({ time, instance: message.sender, kind, name, change });
    const what = shown(change === undefined ? name : `${name}: ${change}`);
    return `${time}  ${message.sender}  ${kind === 'clear' ? kind : `${kind.padEnd(6)}  ${what}`}`;
  });
}
