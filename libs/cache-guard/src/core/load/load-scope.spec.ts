import { setImmediate as nextTurn } from 'node:timers/promises';
import { describe, expect, it } from '@jest/globals';
import type { ParentLoad } from '../model/parent-load.js';
import { LoadScope } from './load-scope.js';

describe('the load scope', () => {
  it('shows a load to its own loader, across awaits, until the load ends', async () => {
    const scope = new LoadScope();
    const load = { ended: false };
    const loading = scope.enterLoad(load as ParentLoad, async () => {
      await nextTurn();
      expect([scope.parent() === load, scope.isTopLevel]).toEqual([true, false]);
      load.ended = true;
      expect(scope.parent()).toBeUndefined();
    });
    expect([scope.parent(), scope.isTopLevel]).toEqual([undefined, true]);
    // The end of another user must not switch the scope off.
    await scope.transact(() => undefined);
    await loading;
    scope.leave();
  });

  it('joins nested transactions, and ends them with the outermost', async () => {
    const scope = new LoadScope();
    const transaction = await scope.transact(async () => {
      const inner = await scope.transact(() => scope.transaction()!);
      expect([inner === scope.transaction(), inner.ended]).toEqual([true, false]);
      return inner;
    });
    expect(transaction.ended).toBe(true);
  });

  it("keeps a loader out of its caller's transaction, and a transaction inside its load", async () => {
    const scope = new LoadScope();
    const load = { ended: false } as ParentLoad;
    const loader = () => Promise.all([scope.transaction(), scope.transact(() => scope.parent())]);
    expect(await scope.transact(() => scope.enterLoad(load, loader))).toEqual([undefined, load]);
    scope.leave();
  });
});
