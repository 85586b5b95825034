import { Injectable } from '@nestjs/common';
import { CacheGuardService } from '../../app/library.js';
import { checkpoint } from './checkpoints.js';
import { StockService, type Writer } from './stock.service.js';
import { STORES, type Figures } from './stores.js';
import type { Driver } from './world.js';

/** A change of the stock. */
export interface Change {
  driver: Driver;
  id: number;
  stock: number;
  writer: Writer;
}

/** A change inside a transaction. */
export interface Move extends Change {
  begunBy: 'helper' | 'callback';
  /** Whether it is wrapped in `cache.transaction`. */
  isDeclared: boolean;
  /** Whether it reads its own change through the cache. */
  readsBack: boolean;
  ending: 'commit' | 'rollback' | 'savepoint undone' | 'error swallowed';
}

/** Changes the stock. A transaction returns all that it saw on the way. */
@Injectable()
export class MovesService {
  constructor(
    private readonly stock: StockService,
    private readonly cache: CacheGuardService,
  ) {}

  async change({ driver, id, stock, writer }: Change) {
    await this.stock[writer](driver, id, stock, STORES[driver]);
  }

  async move(move: Move) {
    const seen: unknown[] = [];
    const transact = () => this.transact(move, (figures) => this.work(move, figures, seen));
    await (move.isDeclared ? this.cache.transaction(transact) : transact()).catch((error) => {
      // Any other error would be the same on both sides, and the scene would prove nothing.
      if (error.message !== 'Rolled back' && !seen.includes('failed')) throw error;
      seen.push(error.message);
    });
    // Where an after-commit hook would run.
    await checkpoint('after end');
    return seen;
  }

  private async transact({ driver, begunBy }: Move, work: (figures: Figures) => Promise<void>) {
    if (begunBy === 'callback') return STORES[driver].transaction(work);
    const transaction = await STORES[driver].begin();
    try {
      await work(transaction);
    } catch (error) {
      await transaction.end('rollback');
      throw error;
    }
    return transaction.end('commit');
  }

  private async work({ driver, id, stock, writer, readsBack, ending }: Move, figures: Figures, seen: unknown[]) {
    if (ending === 'savepoint undone') await figures.run('SAVEPOINT before_move');
    await this.stock[writer](driver, id, stock, figures);
    if (readsBack) seen.push(await this.stock.one(driver, id, figures), await this.stock.shelf(driver, figures));
    if (ending === 'savepoint undone') await figures.run('ROLLBACK TO SAVEPOINT before_move');
    // PostgreSQL then answers COMMIT with a rollback, and MariaDB commits.
    if (ending === 'error swallowed') await figures.run('SELECT absent FROM figures').catch(() => seen.push('failed'));
    await checkpoint('in transaction');
    if (ending === 'rollback') throw new Error('Rolled back');
  }
}
