import { SCOPED_PARAMS } from '../http/scope.js';
import type { Call } from '../decorators/decoration.js';
import type { HttpRequest } from '../http/messages.js';
import { PARAM, type MethodInfo } from '../internals/method-info.js';

const IN_URL: readonly number[] = [PARAM.path, PARAM.host];
const NOTHING: readonly unknown[] = [];

/** Divides a `@Cacheable` route's arguments between its key and its variant. */
export class RouteArguments {
  private readonly scoped: number[];
  private readonly unkeyed: number[];
  private readonly sessions: number[];

  constructor({ params }: MethodInfo, isPrivate: boolean, hasOwnKey: boolean) {
    const positions = (test: (type: number) => boolean): number[] =>
      params.filter(({ type }) => test(type)).map(({ index }) => index);
    this.scoped = positions((type) => isPrivate && SCOPED_PARAMS.includes(type));
    this.unkeyed = positions((type) => isPrivate && hasOwnKey && ![...SCOPED_PARAMS, ...IN_URL].includes(type));
    this.sessions = positions((type) => type === PARAM.session);
  }

  /** What the default key is made of. */
  forKey(args: readonly unknown[]): readonly unknown[] {
    return this.scoped.length === 0 ? args : args.filter((_, index) => !this.scoped.includes(index));
  }

  /** What a private variant needs, because an explicit key may leave it out. */
  forVariant(args: readonly unknown[]): readonly unknown[] {
    return this.unkeyed.length === 0 ? NOTHING : this.unkeyed.map((index) => args[index]);
  }

  /** A load is given copies of its arguments, and a change to a copy of the session would be lost. */
  withSession(run: Call, request: HttpRequest): Call {
    if (this.sessions.length === 0) return run;
    return (args) => run(args.map((arg, index) => (this.sessions.includes(index) ? request.session : arg)));
  }
}
