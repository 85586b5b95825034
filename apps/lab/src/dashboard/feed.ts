import { Injectable, type OnApplicationBootstrap, type OnModuleDestroy } from '@nestjs/common';
import { exhaustMap, interval, ReplaySubject, skip, type Subscription } from 'rxjs';
import type { Rig } from '../rig/rig.js';
import { Probe, type Sample } from '../shop/probe.js';
import { DrillRunner, type DrillState, type Sides } from './drill-runner.js';
import { ratesOf, standingOf, type Rates, type Standing } from './frame.js';

const FRAME_MS = 500;
const FRAMES_KEPT = 120;
// These hold the queries of warming, which would greet a visitor with a spike on the guarded side.
const STARTUP_FRAMES = 3;

/** One moment on the dashboard. The guarded side counts this API's own traffic with the drill's. */
interface Frame extends Sides<Rates> {
  at: number;
  api: Standing;
  lab?: Standing;
  drill?: DrillState;
}

/** Takes a frame twice a second, and keeps the last minute's for a page that has just opened. */
@Injectable()
export class Feed implements OnApplicationBootstrap, OnModuleDestroy {
  readonly frames = new ReplaySubject<Frame>(FRAMES_KEPT);
  private sampling: Subscription | undefined;
  private sampledAt = performance.now();

  constructor(
    private readonly probe: Probe,
    private readonly runner: DrillRunner,
  ) {}

  onApplicationBootstrap(): void {
    this.sampling = interval(FRAME_MS)
      .pipe(
        exhaustMap(() => this.takeFrame()),
        skip(STARTUP_FRAMES),
      )
      .subscribe(this.frames);
  }

  onModuleDestroy(): void {
    this.sampling?.unsubscribe();
    this.frames.complete();
  }

  private async takeFrame(): Promise<Frame> {
    const { rigs, state } = this.runner;
    const [unguarded, guarded] = await Promise.all([samplesOf(rigs?.unguarded), samplesOf(rigs?.guarded)]);
    const own = this.probe.sample();
    const seconds = (performance.now() - this.sampledAt) / 1000;
    this.sampledAt = performance.now();
    return {
      at: Date.now(),
      unguarded: ratesOf(unguarded, seconds),
      guarded: ratesOf([own, ...guarded], seconds),
      api: standingOf([own]),
      lab: guarded.length > 0 ? standingOf(guarded) : undefined,
      drill: state,
    };
  }
}

/** An instance that is between two drills, or has died, gives no sample. */
async function samplesOf(rig: Rig | undefined): Promise<Sample[]> {
  const samples = await rig?.onEach((instance) => instance.call('sample').catch(() => undefined));
  return samples?.filter((sample) => sample !== undefined) ?? [];
}
