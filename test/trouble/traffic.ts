import { now } from '../support/peer.js';

/** Makes calls at a steady rate, whether or not the earlier ones have been answered, as users do. */
export class Traffic {
  private readonly calls: { start: number; end: number }[] = [];
  private readonly answers: Promise<unknown>[] = [];
  private readonly errors: unknown[] = [];
  private readonly timer: NodeJS.Timeout;

  constructor(perSecond: number, call: (index: number) => Promise<unknown>) {
    const began = now();
    this.timer = setInterval(() => {
      while (this.count < ((now() - began) * perSecond) / 1000) {
        const span = { start: now(), end: Infinity };
        const answer = call(this.count).catch((error) => this.errors.push(error));
        this.calls.push(span);
        this.answers.push(answer.then(() => (span.end = now())));
      }
    }, 2).unref();
  }

  get count(): number {
    return this.calls.length;
  }

  /** How many calls were under way at some moment of this span. */
  inside(span: { start: number; end: number }): number {
    return this.calls.filter(({ start, end }) => start <= span.end && span.start <= end).length;
  }

  /** Waits for the calls under way, and rejects if any call did. */
  async stop(): Promise<void> {
    clearInterval(this.timer);
    await Promise.all(this.answers);
    if (this.errors.length > 0) throw this.errors[0];
  }
}
