import { cpus } from 'node:os';
import type { Row } from './drill.js';

// From here on, processes wait for a core.
const BUSY_SHARE = 0.85;

/** What to tell someone whose drill missed a target. */
export interface Miss {
  /** Whether the machine was busy, and that can account for every target that was missed. */
  busy: boolean;
  text: string;
}

/** Gives a function that says what share of the time the machine's cores have been at work since this call. */
export function watchCores(): () => number {
  const read = (): { idle: number; all: number } => {
    const sum = (values: number[]): number => values.reduce((total, value) => total + value, 0);
    const times = cpus().map((core) => core.times);
    return { idle: sum(times.map(({ idle }) => idle)), all: sum(times.flatMap((each) => Object.values(each))) };
  };
  const before = read();
  return () => {
    const { idle, all } = read();
    return all > before.all ? 1 - (idle - before.idle) / (all - before.all) : 0;
  };
}

/** Says what was missed, what may have caused it and what to do. `undefined` if every target was met. */
export function explainMisses(rows: Row[], busyShare: number): Miss | undefined {
  const missed = rows.flatMap(({ figure, guarded, target }) =>
    target?.met === false ? { figure, guarded, ...target } : [],
  );
  if (missed.length === 0) return undefined;

  const facts = missed.map(({ figure, guarded, text, whenSlow }) => {
    const cause = whenSlow ? `On a busy machine, ${whenSlow}.` : 'A busy machine does not explain that.';
    return `${figure}: ${guarded}, but the target is ${text}. ${cause}`;
  });
  const busy = busyShare >= BUSY_SHARE && missed.every(({ whenSlow }) => whenSlow);
  const load = `The cores were ${Math.round(busyShare * 100)}% busy, counting the drill's own work.`;
  const advice = busy
    ? 'Close other programs, and try again.'
    : 'Try again, and report it as a fault if it is missed again.';
  return { busy, text: [...facts, load, advice].join(' ') };
}
