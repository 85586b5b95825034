import { expect } from '@jest/globals';
import { Controller, Get, Res } from '@nestjs/common';
import * as library from 'nestjs-cache-guard';
import { Side } from '../release/side.js';
import { withSharedRedis } from '../support/fleet.js';
import { startSingle } from '../support/topologies.js';

withSharedRedis(startSingle)('a header that is no string reaches other instances as it was sent', async (fleet) => {
  const headers = { 'x-total': 50n, 'x-since': new Date(0), 'x-pages': [1n, 2n], 'x-page': 1 };
  let loads = 0;
  @Controller()
  class Posts {
    @Get()
    @library.Cacheable({ scope: 'public', key: () => 'posts', ttl: '1h' })
    list(@Res({ passthrough: true }) response: any) {
      for (const [name, value] of Object.entries(headers)) response.setHeader(name, value);
      return { loads: ++loads };
    }
  }
  const side = new Side('present', () => library);
  for (const url of [await side.serve(fleet, () => Posts), await side.serve(fleet, () => Posts)]) {
    const response = await fetch(url);
    expect(await response.json()).toEqual({ loads: 1 });
    expect(Object.keys(headers).map((name) => response.headers.get(name))).toEqual([
      '50',
      `${new Date(0)}`,
      '1, 2',
      '1',
    ]);
  }
});
