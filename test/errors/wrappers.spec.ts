import { expect, it } from '@jest/globals';
import { BadRequestException, HttpException, NotFoundException } from '@nestjs/common';
import { RpcException } from '@nestjs/microservices';
import { GraphQLError } from 'graphql';
import { TimeoutError } from 'rxjs';
import { EntityNotFoundError } from 'typeorm';
import { diagnose, type Diagnosis } from '../../libs/cache-guard/src/protection/client-errors.js';

const missing = new EntityNotFoundError('Item', { id: 2 });
const mistake = new BadRequestException();
const refused = Object.assign(new Error('connect'), { code: 'ECONNREFUSED' });
const http = (status: number, cause?: unknown): Error => new HttpException('', status, { cause });
const wrapped = (cause: unknown, times = 1): unknown =>
  times === 0 ? cause : wrapped(new Error('Could not load.', { cause }), times - 1);
const named = (name: string, fields = {}): Error => Object.assign(new Error(name), { name }, fields);

const cycle = new Error('Its own cause.');
cycle.cause = cycle;
const { proxy: revoked, revoke } = Proxy.revocable({}, {});
revoke();

const CASES: Record<Diagnosis, Record<string, unknown>> = {
  'not-found': {
    "Nest's 404": new NotFoundException(),
    'a status': { status: 404 },
    "Prisma 8's missing row": named('RuntimeError', { code: 'RUNTIME.NO_ROWS' }),
    'a statusCode': { status: 'error', statusCode: 404 },
    "an old axios's response": { isAxiosError: true, response: { status: 404 } },
    'an RpcException with a 404': new RpcException({ statusCode: 404 }),
    'a GraphQL error with a 404': new GraphQLError('', { extensions: { http: { status: 404 } } }),
    'a 404 for a missing row': http(404, missing),
    'a 404 for a bad id': http(404, mistake),
    'a 404 for an unknown error': http(404, new Error('No such item.')),
  },
  'client-error': {
    'a 403': http(403),
    'a 400 for trouble': http(400, refused),
    'a 404 for trouble': http(404, wrapped(refused)),
    'a 404 for a 500': http(404, http(500)),
    'a wrapped not-found': wrapped(missing),
    'a wrapped 404': wrapped(http(404)),
    'a mistake in eight wrappers': wrapped(mistake, 8),
    'a 500 for a missing row': http(500, missing),
    'a 500 for a mistake': http(500, mistake),
    'an RpcException around a 400': new RpcException(mistake),
    'a GraphQL error around a 404': new GraphQLError('', { originalError: http(404) }),
  },
  trouble: {
    'a 408': http(408),
    'a 429': http(429, mistake),
    'a 500 for trouble': http(500, refused),
    'a 503 for a missing row': http(503, missing),
    "an upstream's 500": named('APIError', { status: 500 }),
    'a TypeError for trouble': new TypeError('Could not load.', { cause: refused }),
    "RxJS's timeout": new TimeoutError(),
    "gRPC's UNAVAILABLE": named('Error', { code: 14, details: 'No connection established' }),
  },
  'bad-query': {
    "MongoDB's failure to parse": named('MongoServerError', { code: 9 }),
  },
  bug: {
    'a TypeError': new TypeError('Cannot read properties of null'),
    'a 500 for a SyntaxError': http(500, new SyntaxError('Unexpected token')),
    'a RangeError': new RangeError('Invalid time value'),
    'a ReferenceError': new ReferenceError('row is not defined'),
  },
  failure: {
    'a 500': http(500),
    "an error that quotes a caller's id": new Error('No item "Connection terminated" or "connect ECONNREFUSED"'),
    'a 500 for an unknown error': http(500, new Error('Unknown.')),
    'a mistake in nine wrappers': wrapped(mistake, 9),
    'an RpcException with no status': new RpcException('Not found'),
    'a response of no known library': { response: { status: 404 } },
    'a parent that is no wrapped error': named('TreeError', { parent: mistake }),
    "another library's NotFoundError": named('NotFoundError'),
    "another library's ValidationError": named('ValidationError', { errors: [] }),
    "another library's P2025": named('PaymentError', { code: 'P2025' }),
    "another library's 22003": named('PaymentError', { code: '22003' }),
    'a cycle of causes': cycle,
    'a getStatus that throws': { getStatus: () => JSON.parse('') },
    'a revoked proxy': revoked,
    'a string': 'Not found',
    null: null,
    undefined: undefined,
  },
};

for (const [expected, errors] of Object.entries(CASES)) {
  it.each(Object.keys(errors))(`%s is a ${expected}`, (name) => expect(diagnose(errors[name])).toBe(expected));
}

it("takes pg's lost connection behind Knex's statement for trouble, unless a server has quoted those words", () => {
  const lost = new Error('select 1 - Connection terminated unexpectedly');
  expect(diagnose(lost)).toBe('trouble');
  expect(diagnose(Object.assign(lost, { code: '22P02', severity: 'ERROR' }))).toBe('client-error');
});
