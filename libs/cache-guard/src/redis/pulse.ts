import type { Trust } from '../core/tiers/shared-tier.js';
import { untraced } from '../support/untraced.js';

/** The pace of heartbeats and lease renewals. */
export const PULSE_MS = 500;
/** Ten seconds, less the pulse in which the last use fell. */
const PULSES_UNTIL_IDLE = 19;
/** A minute. Servers and load balancers close a connection that is silent for a few. */
const PULSES_BETWEEN_IDLE_CHECKS = 120;

/** What is done at each pulse. */
export interface PulseListener {
  /** Whether there is work in Redis that no call is waiting for. */
  isBusy(): boolean;
  /** `isDue` says whether to talk to Redis. */
  pulse(isDue: boolean): void;
}

/** The timer behind all that the tier does by itself. An unused cache leaves Redis alone: some services bill each command. */
export class Pulse {
  private unusedPulses = 0;
  private timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly trust: Trust,
    private readonly listener: PulseListener,
  ) {}

  get isIdle(): boolean {
    return this.unusedPulses >= PULSES_UNTIL_IDLE && !this.trust.isUsed;
  }

  /** Notes a use that did not begin with a look at L1. */
  use(): void {
    this.trust.isUsed = true;
  }

  start(): void {
    this.timer ??= setInterval(() => untraced(() => this.run()), PULSE_MS);
  }

  stop(): void {
    clearInterval(this.timer);
  }

  private run(): void {
    this.unusedPulses = this.trust.isUsed || this.listener.isBusy() ? 0 : this.unusedPulses + 1;
    this.trust.isUsed = false;
    this.listener.pulse(!this.isIdle || this.unusedPulses % PULSES_BETWEEN_IDLE_CHECKS === 0);
  }
}
