import type { Rig } from '../rig/rig.js';

/** `'quick'` is small enough for the dashboard, which runs both sides at once. */
export type Size = 'full' | 'quick';

/** What was measured, by the name it is shown under. */
export type Figures = Record<string, number | string>;

/** What a guarded figure must be. */
export interface Target {
  text: string;
  met(figure: number | string): boolean;
  /** How a busy machine can make a sound cache miss it, if it can. */
  whenSlow?: string;
}

/** One hardship, run twice: with the guard against it, and without. */
export interface Drill<Measured extends Figures = Figures> {
  name: string;
  title: string;
  /** The trouble, in a sentence for someone who has not met it. */
  summary: string;
  /** What happens, and what differs between the two sides. */
  describe(size: Size): string;
  needsRedis?: true;
  run(rig: Rig, guarded: boolean, size: Size): Promise<Measured>;
  /** The figures that sum it up. The first is the one that the guard is there to change. */
  headline: readonly (keyof Measured & string)[];
  targets(size: Size): { [Figure in keyof Measured]?: Target };
}

/** One figure of a finished drill, as text. */
export interface Row {
  figure: string;
  unguarded: string;
  guarded: string;
  target?: { text: string; met: boolean; whenSlow?: string };
}

/** A figure as it is shown. */
export const shown = (figure: number | string | undefined): string =>
  typeof figure === 'number' ? Math.round(figure).toLocaleString('en-US') : (figure ?? '');

/** A target that only this value meets. */
export const exactly = (wanted: number | string): Target => ({
  text: shown(wanted),
  met: (figure) => figure === wanted,
});

/** A target that nothing above the limit meets. */
export const atMost = (limit: number): Target => ({
  text: `at most ${shown(limit)}`,
  met: (figure) => Number(figure) <= limit,
});

/** Marks a target that a busy machine can miss. `whenSlow` ends the sentence "On a busy machine, …". */
export const unlessSlow = (target: Target, whenSlow: string): Target => ({ ...target, whenSlow });

/** The target for a count of requests that went wrong. */
export const NO_ERRORS = unlessSlow(exactly(0), 'a request or its load times out');

/** Ends that sentence for a target that needs the instances to agree through Redis. */
export const REDIS_IS_LATE = 'Redis answers too late, and each instance loads for itself';

/** Sets the two sides' figures beside each other, and judges the guarded ones. */
export function compare(unguarded: Figures, guarded: Figures, targets: Record<string, Target | undefined>): Row[] {
  return Object.entries(guarded).map(([figure, value]) => {
    const target = targets[figure];
    return {
      figure,
      unguarded: shown(unguarded[figure]),
      guarded: shown(value),
      target: target && { ...target, met: target.met(value) },
    };
  });
}

/** Gives a drill its type from what its `run` measures. */
export function defineDrill<Measured extends Figures>(drill: Drill<Measured>): Drill {
  return drill as unknown as Drill;
}
