import type { AddressInfo, Server } from 'node:net';
import { afterEach, beforeEach, describe, expect, it } from '@jest/globals';
import { Controller, type INestMicroservice } from '@nestjs/common';
import { APP_INTERCEPTOR } from '@nestjs/core';
import { ClientProxyFactory, Ctx, EventPattern, MessagePattern, Payload, Transport } from '@nestjs/microservices';
import type { ClientProxy } from '@nestjs/microservices';
import { Cacheable, CacheEvict, CacheGuardInterceptor, CacheGuardService } from 'nestjs-cache-guard';
import { lastValueFrom, of, toArray } from 'rxjs';
import { until } from '../support/until.js';
import { compile } from './harness.js';

@Controller()
class Handlers {
  loads = 0;

  @MessagePattern('plain')
  @Cacheable({ tags: ['all'] })
  async plain(id: number) {
    return `${id} #${++this.loads}`;
  }

  @Cacheable({ key: (id) => `keyed:${id}` })
  @MessagePattern('keyed')
  async keyed(@Payload() id: number, @Ctx() _context: unknown) {
    return `${id} #${++this.loads}`;
  }

  @MessagePattern('stream')
  @Cacheable()
  stream(@Payload() id: number) {
    return of(id, ++this.loads);
  }

  @EventPattern('changed')
  @CacheEvict({ tags: ['all'] })
  async changed() {}
}

describe('a microservice over TCP', () => {
  let app: INestMicroservice;
  let client: ClientProxy;
  const send = (pattern: string, id: number) => lastValueFrom(client.send(pattern, id).pipe(toArray()));

  beforeEach(async () => {
    const providers = [{ provide: APP_INTERCEPTOR, useClass: CacheGuardInterceptor }];
    const { module } = await compile({ controllers: [Handlers], providers });
    const host = '127.0.0.1';
    app = module.createNestMicroservice({ transport: Transport.TCP, options: { host, port: 0 } });
    await app.listen();
    const { port } = app.unwrap<Server>().address() as AddressInfo;
    client = ClientProxyFactory.create({ transport: Transport.TCP, options: { host, port } });
  });

  afterEach(async () => {
    await client.close();
    await app.close();
  });

  it.each(['plain', 'keyed'])('gives each payload of the handler %s its own result', async (pattern) => {
    const results = [await send(pattern, 1), await send(pattern, 2), await send(pattern, 1)];
    expect(results.flat()).toEqual(['1 #1', '2 #2', '1 #1']);
  });

  it('streams on a hit every value that it streamed on the miss', async () => {
    for (let round = 0; round < 2; round++) expect(await send('stream', 7)).toEqual([7, 1]);
  });

  it('evicts on an event', async () => {
    await send('plain', 1);
    await lastValueFrom(client.emit('changed', 1), { defaultValue: undefined });
    await until(() => app.get(CacheGuardService).stats().invalidations === 1);
    expect(await send('plain', 1)).toEqual(['1 #2']);
  });
});
