import { ReplyError } from 'ioredis';
import { messageOf } from '../../support/errors.js';

/** Redis has not answered in time. It may still run the command. */
export class Silence extends Error {
  constructor(limitMs: number) {
    super(`no answer within ${limitMs} ms`);
  }
}

/** A fault that only a change to the set-up can mend, so that trying again soon is of no use. */
export class SetupError extends Error {}

/** Whether Redis itself answered with this error, and so did not run the command. */
export function isReplyError(error: unknown): boolean {
  return error instanceof ReplyError;
}

/** Whether the key's slot belongs to another node now. */
export function hasMoved(error: unknown): boolean {
  return messageOf(error).startsWith('MOVED ');
}

/** Whether the key's slot is on its way to another node. */
export function isMigrating(error: unknown): boolean {
  return /^(ASK|TRYAGAIN) /.test(messageOf(error));
}

/** Whether the Cluster serves no keys, or none of this slot. */
export function isClusterDown(error: unknown): boolean {
  return messageOf(error).startsWith('CLUSTERDOWN ');
}

/** Whether the error is about one key or slot, and says nothing against the connection. */
export function isAboutKey(error: unknown): boolean {
  return /^(MOVED|ASK|TRYAGAIN|CLUSTERDOWN|WRONGTYPE) /.test(messageOf(error));
}

/** Whether the credentials, the rights or the kind of server are at fault. */
export function isSetupError(error: unknown): boolean {
  return error instanceof SetupError || /WRONGPASS|NOAUTH|NOPERM|invalid password/i.test(messageOf(error));
}

/** For a server that refuses or hangs up on a command, although it runs scripts. Proxies do that. */
export function unsupported(command: string, error: unknown): unknown {
  if (!/^ERR (unknown|unsupported)|closed/i.test(messageOf(error))) return error;
  return new SetupError(
    `it does not take ${command}. A server without Pub/Sub, such as Envoy or twemproxy, is not supported`,
  );
}

/** The error's text for the log. Redis repeats the arguments of an unknown command, and those may be a password. */
export function causeOf(error: unknown): string {
  return messageOf(error).split(', with args')[0]!;
}
