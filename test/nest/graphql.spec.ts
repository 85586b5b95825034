import { describe, expect, it } from '@jest/globals';
import { ApolloDriver } from '@nestjs/apollo';
import { Injectable, ValidationPipe } from '@nestjs/common';
import { APP_INTERCEPTOR, APP_PIPE } from '@nestjs/core';
import { Args, Context, GraphQLModule, Mutation, Parent, Query, ResolveField, Resolver } from '@nestjs/graphql';
import { Cacheable, CacheEvict, CacheGuardInterceptor } from 'nestjs-cache-guard';
import { serve } from './harness.js';

const typeDefs = `
  type Author { id: Int, load: Int, book(n: Int): String, plain(n: Int): String }
  type Query { author(id: Int): Author, mine: Int, team(id: Int): String, uncached: Int, composed: Int,
    keyed: Author, rest: Author, agent: String }
  type Mutation { touch(id: Int): Boolean }
`;

/** A row with only the columns that the query selects. */
function selected(info: any, value: number) {
  return Object.fromEntries(info.fieldNodes[0].selectionSet.selections.map(({ name }: any) => [name.value, value]));
}

async function authors() {
  let loads = 0;
  @Injectable()
  @Resolver('Author')
  class Authors {
    @Query()
    @Cacheable({ scope: 'public', tags: (_author, id) => [`author:${id}`] })
    async author(@Args('id') id: number) {
      return { id, load: ++loads };
    }

    @ResolveField()
    @Cacheable({ scope: 'public' })
    book(@Parent() author: { id: number }, @Args('n') n: number) {
      return `${author.id}.${n} #${++loads}`;
    }

    @Cacheable()
    @ResolveField()
    async plain(author: { id: number }, { n }: { n: number }) {
      return `${author.id}.${n} #${++loads}`;
    }

    @Query()
    @Cacheable()
    async mine() {
      return ++loads;
    }

    @Query()
    @Cacheable({ key: (id) => `team:${id}`, scope: (request) => request.headers.team })
    async team(@Args('id') id: number, @Context() context: any) {
      return `${context.req.headers.team}.${id} #${++loads}`;
    }

    @Query()
    uncached() {
      return ++loads;
    }

    @Query()
    composed() {
      return this.mine();
    }

    @Query()
    @Cacheable({ scope: 'public', key: () => 'keyed' })
    async keyed(_root: unknown, _args: unknown, _context: unknown, info: any) {
      return selected(info, ++loads);
    }

    @Query()
    @Cacheable({ scope: 'public' })
    async rest(...args: any[]) {
      return selected(args[3], ++loads);
    }

    @Query()
    @Cacheable({ key: () => 'agent' })
    async agent(@Context() context: any) {
      return `${context.req.headers['user-agent']} #${++loads}`;
    }

    @Mutation()
    @CacheEvict({ tags: (_done, id) => [`author:${id}`] })
    async touch(@Args('id') _id: number) {
      return true;
    }
  }
  const { call, logs } = await serve('express', {
    imports: [GraphQLModule.forRoot({ driver: ApolloDriver, typeDefs })],
    providers: [
      Authors,
      { provide: APP_INTERCEPTOR, useClass: CacheGuardInterceptor },
      { provide: APP_PIPE, useValue: new ValidationPipe({ transform: true, whitelist: true }) },
    ],
  });
  const ask = async (query: string, headers = {}) => {
    const { body, cache } = await call('POST', '/graphql', headers, { query });
    expect([body.errors, cache]).toEqual([undefined, undefined]);
    return Object.values<any>(body.data)[0];
  };
  return { ask, logs };
}

describe('GraphQL', () => {
  it('gives each query’s arguments their own result, until a mutation evicts it', async () => {
    const { ask } = await authors();
    const load = async (id: number) => (await ask(`{ author(id: ${id}) { load } }`)).load;
    expect([await load(1), await load(2), await load(1)]).toEqual([1, 2, 1]);
    await ask('mutation { touch(id: 1) }');
    expect([await load(1), await load(2)]).toEqual([3, 2]);
  });

  it.each(['book', 'plain'])('keys the field resolver %s by its parent and arguments', async (field) => {
    const { ask, logs } = await authors();
    const read = async (id: number, n: number) => (await ask(`{ author(id: ${id}) { ${field}(n: ${n}) } }`))[field];
    const results = [await read(1, 1), await read(2, 1), await read(1, 2), await read(1, 1)];
    expect([results, logs]).toEqual([['1.1 #2', '2.1 #4', '1.2 #5', '1.1 #2'], []]);
  });

  it('is private by default, and uncached for other code, which has no caller', async () => {
    const { ask } = await authors();
    const mine = (authorization: string) => ask('{ mine }', { authorization });
    expect([await mine('a'), await mine('b'), await mine('a')]).toEqual([1, 2, 1]);
    expect([await ask('{ composed }'), await ask('{ composed }')]).toEqual([3, 4]);
  });

  it('shows a scope function the request', async () => {
    const { ask } = await authors();
    const team = (name: string) => ask('{ team(id: 1) }', { team: name });
    expect([await team('a'), await team('b'), await team('a')]).toEqual(['a.1 #1', 'b.1 #2', 'a.1 #1']);
  });

  it.each(['keyed', 'rest'])('keeps apart the selections of %s, which can see `info`', async (field) => {
    const { ask } = await authors();
    const rows = [];
    for (const columns of ['id', 'id load', 'id']) rows.push(await ask(`{ ${field} { ${columns} } }`));
    expect(rows).toEqual([{ id: 1 }, { id: 2, load: 2 }, { id: 1 }]);
  });

  it('keeps callers apart by a neutral header that a private resolver reads', async () => {
    const { ask } = await authors();
    const agent = (name: string) => ask('{ agent }', { 'user-agent': name });
    expect([await agent('a'), await agent('b'), await agent('a')]).toEqual(['a #1', 'b #2', 'a #1']);
  });

  it('is untouched by the app-wide interceptor', async () => {
    const { ask } = await authors();
    expect([await ask('{ uncached }'), await ask('{ uncached }')]).toEqual([1, 2]);
  });
});
