/**
 * Gives a wrapper the metadata, name, length and properties of the method that it wraps. Nest keeps routes and guards
 * as metadata of the function: without it, an inner `@UseGuards` stops guarding.
 */
export function copyMetadata<Method extends (...args: never[]) => unknown>(wrapper: Method, original: Method): Method {
  copyReflected(wrapper, original);
  // Writable, since they are assigned below if another decorator has made them enumerable, as Sentry's do.
  for (const key of ['name', 'length'] as const) {
    Object.defineProperty(wrapper, key, { value: original[key], writable: true });
  }
  return Object.assign(wrapper, original);
}

/** Copies only what decorators have left in reflect-metadata, which goes by a function's identity. */
export function copyReflected(wrapper: object, original: object): void {
  for (const key of Reflect.getOwnMetadataKeys(original)) {
    Reflect.defineMetadata(key, Reflect.getOwnMetadata(key, original), wrapper);
  }
}
