import { expect } from '@jest/globals';
import type { Scenario } from '../support/fleet.js';
import { heardBy, untilStored } from '../support/instance.js';
import { Row } from '../support/row.js';
import { until } from '../support/until.js';
import { Cli } from './bin.js';

/** `delete`, `invalidate-tag`, `clear` and `watch`. */
export function writing(scenario: Scenario): void {
  for (const [args, otherLoads] of [
    [['delete', 'row:1', 'row:9'], 0],
    [['invalidate-tag', 'ONE', 'nine'], 0],
    [['clear', '--yes'], 1],
  ] as const) {
    scenario(`${args[0]} reaches Redis and every L1`, async (fleet) => {
      const [a, b] = await fleet.pair({ partition: () => 'acme' });
      const [row, other] = [new Row({ tags: ['one'] }, 'row:1'), new Row({ tags: ['two'] }, 'row:2')];
      await row.readOn(a, b);
      await other.readOn(a, b);
      await untilStored(a, b);
      row.value = 'v2';
      expect([await row.read(a), await row.read(b)]).toEqual(['v1', 'v1']);

      await heardBy([a, b], async () => expect(await new Cli(fleet).json(...args)).toMatchObject({ propagated: true }));
      expect([await row.read(a), await row.read(b)]).toEqual(['v2', 'v2']);
      const { loads } = a.cache.stats();
      await other.read(a);
      expect(a.cache.stats().loads - loads).toBe(otherLoads);
    });

    scenario(`${args[0]} counts for the replicaLag of an instance that did not hear it`, async (fleet) => {
      await fleet.start();
      await new Cli(fleet).text(...args);
      const late = await fleet.start({ replicaLag: '10m' });
      await late.cache.getOrLoad('row:1', () => 'old', { ttl: '1d', tags: ['one'] });
      await late.cache.getOrLoad('row:2', () => 'old', { ttl: '1d', tags: ['two'] });
      const minutesLeft = async (key: string) => (await late.cache.inspect(key))[0]!.expiresInMs / 60_000;
      expect(await minutesLeft('row:1')).toBeGreaterThan(5);
      expect(await minutesLeft('row:1')).toBeLessThanOrEqual(10.1);
      expect((await minutesLeft('row:2')) <= 10.1).toBe(otherLoads === 1);
    });
  }

  scenario('watch prints each invalidation', async (fleet) => {
    const a = await fleet.start();
    const cli = new Cli(fleet);
    const [lines, text] = await Promise.all([cli.watch('--json'), cli.watch()]);
    await a.cache.delete('row:1');
    await a.cache.expire('row:2');
    await cli.text('invalidate-tag', 'red\x1b[31m');
    await a.cache.clear();
    await until(() => [lines, text].every(({ outcome }) => /clear.*\n/.test(outcome.stdout)));

    expect(
      lines.outcome.stdout
        .trim()
        .split('\n')
        .map((line) => JSON.parse(line)),
    ).toMatchObject([
      { kind: 'delete', name: 'row:1' },
      { kind: 'expire', name: 'row:2' },
      { kind: 'tag', name: 'red\x1b[31m' },
      { kind: 'clear' },
    ]);
    expect(text.outcome.stdout).toMatch(/delete {2}row:1\n.*expire {2}row:2\n.*tag +"red\\u001b\[31m"\n.*clear\n$/);
  });

  scenario('a mistyped namespace is an error that names the real one and creates nothing', async (fleet) => {
    await fleet.start();
    const cli = new Cli(fleet);
    const typo = `${fleet.namespace}x`;
    for (const args of [
      ['status'],
      ['keys'],
      ['inspect', 'k'],
      ['delete', 'k'],
      ['invalidate-tag', 't'],
      ['clear', '--yes'],
      ['watch'],
    ]) {
      const { stdout, stderr, code } = await cli.run(...args, '--namespace', typo);
      expect({ stdout, code }).toEqual({ stdout: '', code: 3 });
      expect(stderr).toContain(`no namespace "${typo}"`);
      expect(stderr).toContain(`"${fleet.namespace}"`);
    }
    expect((await fleet.keys()).filter((key) => key.includes(typo))).toEqual([]);
  });
}
