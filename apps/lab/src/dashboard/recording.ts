import { setTimeout as sleep } from 'node:timers/promises';
import type { Rig } from '../rig/rig.js';
import type { Sample } from '../shop/probe.js';
import { FRAME_MS, ratesOf, standingOf, type Rates, type Standing } from './frame.js';

/** The two sides of a drill. */
export type Sides<T> = Record<'unguarded' | 'guarded', T>;

/** One moment of a drill, `at` milliseconds after its traffic began. */
type Frame = Sides<Rates & { staleAnswers: number }> & { at: number };

/** The curves of one run of a drill, and how the guarded copy's cache stood last. */
export class Recording {
  frames: Frame[] = [];
  standing: Standing | undefined;

  /** Samples both sides until a whole frame after `work` has ended, so that the curves come down. */
  async record(rigs: Sides<Rig>, work: Promise<unknown>): Promise<void> {
    let working = true;
    const end = (): boolean => (working = false);
    work.then(end, end);

    let beganAt = performance.now();
    for (let last = false; !last;) {
      last = !working;
      const from = performance.now();
      await sleep(FRAME_MS);
      const [unguarded, guarded] = await Promise.all([samplesOf(rigs.unguarded), samplesOf(rigs.guarded)]);
      const now = performance.now();
      const side = (rig: Rig, samples: Sample[]): Frame['guarded'] => ({
        ...ratesOf(samples),
        staleAnswers: Math.round((rig.takeStaleAnswers() * 1000) / (now - from)),
      });
      // Until a side has been set up, the first frame moves along with the time.
      if (this.frames.length <= 1 && unguarded.length + guarded.length === 0) [this.frames, beganAt] = [[], now];
      this.frames.push({
        at: now - beganAt,
        unguarded: side(rigs.unguarded, unguarded),
        guarded: side(rigs.guarded, guarded),
      });
      if (guarded.length > 0) this.standing = standingOf(guarded);
    }
  }
}

/** An instance that is being set up for a drill, or has died, gives no sample. */
async function samplesOf(rig: Rig): Promise<Sample[]> {
  const samples = await rig.onEach((instance) => instance.call('sample').catch(() => undefined));
  return samples.filter((sample) => sample !== undefined);
}
