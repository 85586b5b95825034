import { Injectable, type OnApplicationBootstrap, type OnModuleDestroy } from '@nestjs/common';
import { map, repeat, skip, timer, type Subscription } from 'rxjs';
import { Probe } from '../shop/probe.js';
import { FRAME_MS, ratesOf, standingOf, type Rates, type Standing } from './frame.js';

// At least as far back as the charts reach.
const FRAMES_KEPT = 81;
// These hold the queries of warming, which would greet a visitor with a spike.
const STARTUP_FRAMES = 3;

/** The API's latest rates, each with its time in milliseconds, and how its cache stands now. */
export interface Readings extends Partial<Standing> {
  frames: (Rates & { at: number })[];
}

/** Samples this API twice a second. The drills have shops of their own, and are not in it. */
@Injectable()
export class Feed implements OnApplicationBootstrap, OnModuleDestroy {
  readings: Readings = { frames: [] };
  private sampling: Subscription | undefined;

  constructor(private readonly probe: Probe) {}

  onApplicationBootstrap(): void {
    this.sampling = timer(FRAME_MS)
      .pipe(
        map(() => [this.probe.sample()]),
        repeat(),
        skip(STARTUP_FRAMES),
      )
      .subscribe((samples) => {
        const frames = [...this.readings.frames, { at: performance.now(), ...ratesOf(samples) }].slice(-FRAMES_KEPT);
        this.readings = { frames, ...standingOf(samples) };
      });
  }

  onModuleDestroy(): void {
    this.sampling?.unsubscribe();
  }
}
