import type { ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import { replaceMethod } from './patches.js';

type Write = (...args: unknown[]) => void;

/**
 * Keeps a response's first and last bytes in its socket until `until` has resolved; what a stream sends in between
 * passes. Holding them in the response would change what the app sees: it would not count as sent or ended.
 */
export function holdSocket(response: ServerResponse, until: () => Promise<void>): void {
  const { socket } = response;
  // The response to a pipelined request gets the socket when those before it have been sent.
  if (!socket) return void response.once('socket', () => holdSocket(response, until));
  let isOver = false;
  let hasBegun = false;
  /** A stream has one write under way at a time. */
  let held: (() => void) | undefined;
  const release = (): void => {
    const write = held;
    held = undefined;
    write?.();
  };
  const decide = (): void => {
    const mustWait = response.headersSent && (!hasBegun || response.writableEnded);
    hasBegun = response.headersSent;
    if (mustWait) void until().then(release);
    else release();
  };
  const holding = (write: Write): Write => {
    return (...args) => {
      if (isOver) return write.apply(socket, args);
      held = () => write.apply(socket, args);
      // `end` writes first, and marks the response as ended after that.
      queueMicrotask(decide);
    };
  };

  const { destroy } = socket;
  const undos = [
    replaceMethod(socket, '_write', holding(socket._write as Write)),
    replaceMethod(socket, '_writev', holding(socket._writev as Write)),
    // A server that shuts down takes an ended response for a sent one, and destroys its socket.
    replaceMethod(socket, 'destroy', (error?: Error): Socket => {
      end();
      return destroy.call(socket, error);
    }),
  ];
  const end = (): void => {
    isOver = true;
    for (const undo of undos.splice(0)) undo();
    release();
  };
  // Before Node's own listener, which hands the socket to the next response.
  response.prependOnceListener('finish', end).once('close', end);
}
