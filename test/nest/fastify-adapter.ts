import { createRequire } from 'node:module';
import { jest } from '@jest/globals';

// Fastify's middleware plugin requires an ES module. Node can do that and jest cannot, so it is imported for it.
const fromMiddie = createRequire(createRequire(import.meta.url).resolve('@fastify/middie'));
const path = fromMiddie.resolve('path-to-regexp');
const pathToRegexp = await import(path);
jest.doMock(path, () => pathToRegexp);

export const { FastifyAdapter } = await import('@nestjs/platform-fastify');
