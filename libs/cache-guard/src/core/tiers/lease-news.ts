import { SetMap } from '../../support/collections.js';

/** Why a waiter should look at Redis again: the holder's load has `ended`, or the lease was `freed` before that. */
export type News = 'ended' | 'freed' | 'unknown';

/** Somebody who waits for another instance's lease on one variant of a key. */
export interface LeaseWaiter {
  /** `variant` is given where the news is of that variant alone. */
  hear(news: News, variant?: string): void;
}

/** Passes what the bus says of a key to those who wait for its lease. */
export class LeaseNews {
  /** How much news there has been, heard or not. */
  count = 0;
  private readonly waiters = new SetMap<LeaseWaiter>();

  subscribe(key: string, waiter: LeaseWaiter): void {
    this.waiters.add(key, waiter);
  }

  unsubscribe(key: string, waiter: LeaseWaiter): void {
    this.waiters.delete(key, waiter);
  }

  tell(key: string, news: News, variant?: string): void {
    this.count++;
    for (const waiter of this.waiters.get(key)) waiter.hear(news, variant);
  }

  tellAll(): void {
    this.count++;
    for (const waiter of this.waiters.values()) waiter.hear('unknown');
  }
}
