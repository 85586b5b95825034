import { describe, expect, it } from '@jest/globals';
import { CLEAR, type Change } from '../model/change.js';
import { ChangeLog } from './change-log.js';

const deletion = (name: unknown): Change => ({ kind: 'delete', name: String(name) });

describe('the change log', () => {
  const [old, young] = [{}, {}];

  it('gives each reader the changes since its start, and keeps none that nobody needs', () => {
    const log = new ChangeLog();
    log.add([deletion('a')]);
    log.retain(old);
    log.add([deletion('b')]);
    log.retain(young);
    log.add([deletion('c'), deletion('c')]);
    expect([log.since([young, old]), log.since([young])]).toEqual([[deletion('b'), deletion('c')], [deletion('c')]]);
    log.release(old);
    expect([log.size, log.since([young])]).toEqual([2, [deletion('c')]]);
    log.release(young);
    expect(log.size).toBe(0);
  });

  it('repeats a delete as a real one, though a set after a miss came later', () => {
    const log = new ChangeLog();
    log.retain(old);
    log.add([deletion('a'), { ...deletion('a'), isFill: true }]);
    expect(log.since([old])).toEqual([deletion('a')]);
  });

  it('tells only a reader that it has outrun to clear everything, and is not outrun by one hot key', () => {
    const log = new ChangeLog();
    log.retain(old);
    for (let count = 0; count < 200_000; count++) log.add([deletion('hot')]);
    expect(log.since([old])).toEqual([deletion('hot')]);
    for (let key = 0; key < 200_000; key++) log.add([deletion(key)]);
    log.retain(young);
    log.add([deletion('last')]);
    expect([log.since([old]), log.since([young])]).toEqual([[CLEAR], [deletion('last')]]);
    expect(log.size).toBeLessThanOrEqual(150_000);
  });
});
