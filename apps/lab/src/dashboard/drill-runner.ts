import { ConflictException, Injectable, NotFoundException, type OnApplicationShutdown } from '@nestjs/common';
import { findRedisBinary } from '../../../../tools/redis/redis-binary.js';
import { DASHBOARD_DRILLS } from '../drills/catalogue.js';
import { compare, type Drill, type Row } from '../drills/drill.js';
import { explainMisses, watchCores, type Miss } from '../drills/misses.js';
import { Lab } from '../rig/lab.js';
import type { Rig } from '../rig/rig.js';
import { Recording, type Sides } from './recording.js';

/** The drill that is running, or else the last one. */
export interface DrillState {
  name: string;
  phase: 'preparing' | 'running' | 'done' | 'failed';
  recording: Recording;
  rows?: Row[];
  miss?: Miss;
  error?: string;
}

/** Runs one drill at a time, both sides at once, in a lab that is started when it is first wanted. */
@Injectable()
export class DrillRunner implements OnApplicationShutdown {
  state: DrillState | undefined;
  private lab: Lab | undefined;
  private preparing: Promise<Sides<Rig>> | undefined;

  /** Starts the lab, unless it runs already. */
  prepare(): Promise<Sides<Rig>> {
    return (this.preparing ??= this.startLab().catch(async (error: unknown) => {
      await this.discardLab();
      throw error;
    }));
  }

  /** Returns at once; `state` tells the rest. Asking for the drill that is running changes nothing. */
  start(name: string): void {
    const drill = DASHBOARD_DRILLS.find((each) => each.name === name);
    if (!drill) throw new NotFoundException('There is no such drill.');
    if (this.state?.phase === 'preparing' || this.state?.phase === 'running') {
      if (this.state.name === name) return;
      throw new ConflictException('Another drill is running.');
    }
    const state: DrillState = (this.state = { name, phase: 'preparing', recording: new Recording() });
    this.run(drill, state).then(
      (outcome) => (this.state = { ...state, phase: 'done', ...outcome }),
      (error: Error) => (this.state = { ...state, phase: 'failed', error: error.message }),
    );
  }

  onApplicationShutdown(): Promise<void> {
    return this.discardLab();
  }

  private async run(drill: Drill, state: DrillState): Promise<Pick<DrillState, 'rows' | 'miss'>> {
    const rigs = await this.prepare();
    if (drill.needsRedis && !rigs.guarded.redis) throw new Error('This drill needs Redis, and none is installed.');
    state.phase = 'running';
    try {
      const busyShare = watchCores();
      const sides = Promise.all([drill.run(rigs.unguarded, false, 'quick'), drill.run(rigs.guarded, true, 'quick')]);
      await state.recording.record(rigs, sides);
      const rows = compare(...(await sides), drill.targets('quick'));
      return { rows, miss: explainMisses(rows, busyShare()) };
    } catch (cause) {
      // A process may have died; the next drill gets new ones.
      await this.discardLab();
      throw new Error(`${(cause as Error).message} Try again: the two copies will start afresh.`, { cause });
    }
  }

  private async startLab(): Promise<Sides<Rig>> {
    const lab = (this.lab = new Lab());
    const withRedis = await findRedisBinary().then(Boolean, () => false);
    // Instances with no Redis between them would each load for themselves.
    const addRig = (): Promise<Rig> => lab.addRig(withRedis ? 2 : 1, { withRedis });
    const [unguarded, guarded] = await Promise.all([addRig(), addRig()]);
    return { unguarded, guarded };
  }

  private async discardLab(): Promise<void> {
    const lab = this.lab;
    this.lab = this.preparing = undefined;
    await lab?.stop();
  }
}
