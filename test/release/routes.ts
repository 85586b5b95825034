import { expect } from '@jest/globals';
import { Controller, Get, Post, UseInterceptors } from '@nestjs/common';
import type { Scenario } from '../support/fleet.js';
import { until } from '../support/until.js';
import { untilStored } from './redis-state.js';
import type { Library } from './releases.js';
import type { Side } from './side.js';

/** The interceptor's keys hide the query, which the old release's show. */
export function routes(scenario: Scenario, old: Side, present: Side): void {
  scenario("a write on either side invalidates the other's entries for its path", async (fleet) => {
    let version = 1;
    const controllerOf = ({ CacheGuardInterceptor }: Library) => {
      @Controller('notes')
      @UseInterceptors(CacheGuardInterceptor)
      class Notes {
        @Get()
        read() {
          return version;
        }

        @Post()
        write() {
          version++;
        }
      }
      return Notes;
    };
    const [before, now] = [await old.serve(fleet, controllerOf), await present.serve(fleet, controllerOf)];
    const read = async (url: string) => (await fetch(`${url}/notes?token=s3cr3t`)).json();
    await read(now);
    await untilStored(fleet);
    expect((await fleet.keys()).join()).not.toContain('s3cr3t');

    for (const [reader, writer] of [[now, before] as const, [before, now] as const]) {
      await read(reader);
      await fetch(`${writer}/notes`, { method: 'POST' });
      await until(async () => (await read(reader)) === version);
    }
  });
}
