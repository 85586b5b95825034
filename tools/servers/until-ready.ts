import type { ChildProcess } from 'node:child_process';
import type { Readable } from 'node:stream';

/** Resolves when a server prints `ready` on one of its `logs`. Rejects, with what it printed, if it ends first. */
export function untilReady(child: ChildProcess, name: string, logs: readonly Readable[], ready: RegExp): Promise<void> {
  return new Promise((resolve, reject) => {
    let output = '';
    const collect = (chunk: Buffer): void => {
      output += chunk.toString();
      if (!ready.test(output)) return;
      for (const log of logs) log.off('data', collect);
      resolve();
    };
    for (const log of logs) log.on('data', collect);
    child.once('error', reject);
    child.once('close', () => reject(new Error(`${name} did not start:\n${output}`)));
  });
}
