import { setImmediate as nextTurn } from 'node:timers/promises';
import { describe, expect, it } from '@jest/globals';
import type { ParentLoad } from '../model/parent-load.js';
import { Transaction } from './transaction.js';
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
    scope.enterTransaction(new Transaction(), () => scope.leave());
    await loading;
    scope.leave();
  });

  it('puts what awaits a promise inside a transaction, and not the callers of that', async () => {
    const scope = new LoadScope();
    const transaction = new Transaction();
    const opening = new Promise(setImmediate);
    const leave = scope.enterAfter(opening, transaction);
    const inside = async () => {
      await opening;
      await nextTurn();
      return scope.transaction();
    };
    expect([await inside(), scope.transaction()]).toEqual([transaction, undefined]);
    leave();
    expect(await inside()).toBeUndefined();
  });

  it("keeps a loader out of its caller's transaction, and a transaction inside its load", () => {
    const scope = new LoadScope();
    const load = { ended: false } as ParentLoad;
    const loader = () => [scope.transaction(), scope.enterTransaction(new Transaction(), () => scope.parent())];
    expect(scope.enterTransaction(new Transaction(), () => scope.enterLoad(load, loader))).toEqual([undefined, load]);
    for (let entered = 3; entered > 0; entered--) scope.leave();
  });
});
