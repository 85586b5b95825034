import type { ValueCodec } from './codec.js';

/**
 * Remembers an argument as it is now, and returns the function that gives it back.
 *
 * Data comes back as a copy. What cannot be copied, such as a request or a connection, comes back as itself; of a
 * plain object or an array that holds such a thing, the top level is remembered.
 */
export function holdArgument(argument: unknown, codec: ValueCodec): () => unknown {
  if (typeof argument !== 'object' || argument === null) return () => argument;
  try {
    const snapshot = codec.capture(argument);
    return () => snapshot.copy();
  } catch {
    const isPlain = Array.isArray(argument) || (Object.getPrototypeOf(argument) ?? {}).constructor?.name === 'Object';
    return isPlain ? holdTopLevel(argument) : () => argument;
  }
}

/** While it is unchanged the object itself comes back, since its identity may matter, as a GraphQL context's does. */
function holdTopLevel(argument: object): () => unknown {
  const fields = Object.entries(argument);
  return () => {
    const isSame = ([name, value]: [string, unknown]): boolean => Object.is(Reflect.get(argument, name), value);
    if (Object.keys(argument).length === fields.length && fields.every(isSame)) return argument;
    return Object.assign(
      Array.isArray(argument) ? [] : Object.create(Object.getPrototypeOf(argument)),
      Object.fromEntries(fields),
    );
  };
}
