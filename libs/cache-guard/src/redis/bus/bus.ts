import type { SharedTierListener } from '../../core/tiers/shared-tier.js';
import type { Namespace } from '../namespace.js';
import type { Journal } from './journal.js';
import { decodeMessage, type Position } from './messages.js';
import type { Outbox } from './outbox.js';

/** Passes on what the subscriber hears. Changes are numbered, so a lost one shows at the next message or heartbeat. */
export class Bus {
  listener: SharedTierListener | undefined;
  /** Called when one of this instance's own heartbeats comes back. */
  onBeat: ((token: string) => void) | undefined;
  private position: Position | undefined;

  constructor(
    private readonly namespace: Namespace,
    private readonly journal: Journal,
    private readonly outbox: Outbox,
  ) {}

  /** Names the last change that it knows of; `''` on a new server. */
  get lastChange(): string {
    return this.position ? `${this.position.epoch}:${this.position.sequence}` : '';
  }

  receive(text: string): void {
    const message = decodeMessage(text);
    if (!message) return;
    if (message.type === 'ended') return this.listener?.leaseEnded(message.key, message.variant, message.released);
    if (message.type === 'beat') {
      this.moveTo(message, 0, false);
      return this.onBeat?.(message.token);
    }
    const { changes } = message;
    const clears = changes.some(({ kind }) => kind === 'clear');
    this.moveTo(message, 1, clears);
    if (message.sender === this.namespace.instance) return;
    if (clears || changes.some(({ kind }) => kind === 'tag')) this.namespace.forgetVersion();
    this.journal.add(message, message.isParked);
    if (message.isParked) this.outbox.add('heard', changes);
    else this.outbox.hearApplied(changes);
    this.listener?.changed(changes);
  }

  /** Makes the next message count as a gap. Another server may have given the same numbers to other changes. */
  forgetPosition(): void {
    this.position = undefined;
  }

  private moveTo({ epoch, sequence }: Position, step: number, startsEpoch: boolean): void {
    const last = this.position;
    this.position = { epoch, sequence };
    const follows = last !== undefined && sequence === last.sequence + step && (startsEpoch || epoch === last.epoch);
    if (follows) return;
    this.namespace.forgetVersion();
    this.journal.noteGap();
    this.listener?.missed();
  }
}
