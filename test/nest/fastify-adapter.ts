import { createRequire } from 'node:module';
import { jest } from '@jest/globals';

// Fastify's middleware plugin and its `inject` each require an ES module. Node can do that and jest cannot, so they
// are imported for them.
for (const [user, name] of Object.entries({ '@fastify/middie': 'path-to-regexp', 'light-my-request': 'cookie' })) {
  const path = createRequire(createRequire(import.meta.url).resolve(user)).resolve(name);
  const module = await import(path);
  jest.doMock(path, () => module);
}

export const { FastifyAdapter } = await import('@nestjs/platform-fastify');
