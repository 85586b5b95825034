// Preloaded with --import: sends every import of Nest, the library's included, to the Nest 11 installed here.
import { register } from 'node:module';
import { isMainThread } from 'node:worker_threads';

if (isMainThread) register(import.meta.url);

export function resolve(specifier, context, next) {
  const isNest = /^@nestjs\/(common|core|platform-)/.test(specifier);
  return next(specifier, isNest ? { ...context, parentURL: import.meta.url } : context);
}
