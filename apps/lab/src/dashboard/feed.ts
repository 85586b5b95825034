import { Injectable, type OnApplicationBootstrap, type OnModuleDestroy } from '@nestjs/common';
import { concatMap, repeat, skip, timer, type Subscription } from 'rxjs';
import type { Rig } from '../rig/rig.js';
import { Probe, type Sample } from '../shop/probe.js';
import { DrillRunner, type Sides } from './drill-runner.js';
import { ratesOf, standingOf, type Rates, type Standing } from './frame.js';

const FRAME_MS = 500;
// At least as far back as the charts reach.
const FRAMES_KEPT = 81;
// These hold the queries of warming, which would greet a visitor with a spike on the guarded side.
const STARTUP_FRAMES = 3;

/** One moment on the charts. The guarded side counts this API's own traffic with the drill's. */
interface Frame extends Sides<Rates> {
  at: number;
}

/** The latest frames, and how the caches of this API and of the guarded copy stand now. */
export interface Readings {
  frames: Frame[];
  api?: Standing;
  lab?: Standing;
}

/** Samples every instance twice a second. */
@Injectable()
export class Feed implements OnApplicationBootstrap, OnModuleDestroy {
  readings: Readings = { frames: [] };
  private sampling: Subscription | undefined;

  constructor(
    private readonly probe: Probe,
    private readonly runner: DrillRunner,
  ) {}

  onApplicationBootstrap(): void {
    // The pause follows each reading. A fixed beat would put a short frame, with a false spike, behind a slow one.
    this.sampling = timer(FRAME_MS)
      .pipe(
        concatMap(() => this.read()),
        repeat(),
        skip(STARTUP_FRAMES),
      )
      .subscribe((readings) => (this.readings = readings));
  }

  onModuleDestroy(): void {
    this.sampling?.unsubscribe();
  }

  private async read(): Promise<Readings> {
    const { rigs } = this.runner;
    const [unguarded, guarded] = await Promise.all([samplesOf(rigs?.unguarded), samplesOf(rigs?.guarded)]);
    const own = this.probe.sample();
    const frame = { at: performance.now(), unguarded: ratesOf(unguarded), guarded: ratesOf([own, ...guarded]) };
    return {
      frames: [...this.readings.frames, frame].slice(-FRAMES_KEPT),
      api: standingOf([own]),
      lab: guarded.length > 0 ? standingOf(guarded) : undefined,
    };
  }
}

/** An instance that is being set up for a drill, or has died, gives no sample. */
async function samplesOf(rig: Rig | undefined): Promise<Sample[]> {
  const samples = await rig?.onEach((instance) => instance.call('sample').catch(() => undefined));
  return samples?.filter((sample) => sample !== undefined) ?? [];
}
