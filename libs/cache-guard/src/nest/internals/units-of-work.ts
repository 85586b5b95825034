import type { IncomingMessage, ServerResponse } from 'node:http';
import { types } from 'node:util';
import { RequestMethod, type Type } from '@nestjs/common';
import type { AbstractHttpAdapter } from '@nestjs/core';
import { ExternalContextCreator } from '@nestjs/core/helpers/external-context-creator.js';
import { InterceptorsConsumer } from '@nestjs/core/interceptors/interceptors-consumer.js';
import { RouterExecutionContext } from '@nestjs/core/router/router-execution-context.js';
import { RouterProxy } from '@nestjs/core/router/router-proxy.js';
import { isObservable, Observable } from 'rxjs';
import { UnitOfWork, WritingRequest, type LoadScope } from '../../core/scope/load-scope.js';
import { intercept, type Interceptor } from '../../support/intercept.js';
import { decorationsOn } from '../decorators/decoration.js';
import { isUnsafe } from '../http/messages.js';
import { misuse } from '../misuse.js';
import type { Patches, Undo } from './patches.js';
import { symbolNamed } from './platforms.js';

/** The provider with which GraphQL wraps its resolvers. */
export { ExternalContextCreator };

/** Node's request, or Fastify's wrapper of it. */
type Request = IncomingMessage & { raw?: IncomingMessage };
type Handler = (request: Request, response: unknown, next: unknown) => unknown;
type Arrival = (request: IncomingMessage, response: ServerResponse, proceed: () => void) => void;
type ResolveInfo = { operation?: { operation?: string } };
type FastifyHook = (request: { raw: IncomingMessage }, reply: { raw: ServerResponse }, done: () => void) => void;

/** The unit of one request, and the app that it belongs to. Nest's classes are shared by all apps in the process. */
interface RequestUnit {
  readonly unit: UnitOfWork;
  readonly units: UnitsOfWork;
}

const byRequest = new WeakMap<IncomingMessage, RequestUnit>();

/** Runs the code of one app that may write, a request or a method, inside a unit of work. */
export class UnitsOfWork {
  /** The units of requests that only their HTTP method has marked as writing. They may yet turn out to be reads. */
  private readonly presumed = new WeakSet<UnitOfWork>();

  constructor(private readonly scope: LoadScope) {}

  /** A unit for a request whose HTTP method may write. */
  forRequest(): UnitOfWork {
    const unit = new UnitOfWork(undefined, new WritingRequest());
    this.presumed.add(unit);
    return unit;
  }

  /** Says what the caller's request has turned out to be. A write is final, since a batch may hold both kinds. */
  classifyRequest(mayWrite: boolean): void {
    const unit = this.scope.unit();
    if (!unit || !this.presumed.has(unit)) return;

    unit.mayWrite = mayWrite;
    if (mayWrite) this.presumed.delete(unit);
  }

  /** Calls `work` inside `unit`, which lasts until the function that `work` is given has been called. */
  enter<T>(unit: UnitOfWork, work: (leave: () => void) => T): T {
    let hasLeft = false;
    const leave = (): void => {
      if (!hasLeft) this.scope.leave();
      hasLeft = true;
    };
    try {
      return this.scope.enterUnit(unit, () => work(leave));
    } catch (error) {
      leave();
      throw error;
    }
  }

  /** Calls `work` inside `unit`, which lasts until its result has settled. */
  run(unit: UnitOfWork, work: () => unknown): unknown {
    return this.enter(unit, (leave) => {
      const result = work();
      if (types.isPromise(result)) return result.finally(leave);
      leave();
      return result;
    });
  }

  /** Calls code that writes: inside its caller's unit if that may write, and otherwise inside a new one. */
  write(work: () => unknown): unknown {
    const callers = this.scope.unit();
    const unit = callers?.mayWrite ? callers : new UnitOfWork(callers);
    const follow = (result: unknown): unknown => (isObservable(result) ? this.subscribedIn(unit, result) : result);
    const result = this.run(unit, work);
    return types.isPromise(result) ? result.then(follow) : follow(result);
  }

  /** An Observable does its work when it is subscribed to, and its subscriber may by then be inside a unit. */
  private subscribedIn(fallback: UnitOfWork, source: Observable<unknown>): Observable<unknown> {
    return new Observable((subscriber) => {
      const subscribers = this.scope.unit();
      this.enter(subscribers?.mayWrite ? subscribers : fallback, (leave) => {
        source.subscribe(subscriber);
        subscriber.add(leave);
      });
    });
  }
}

/**
 * Gives each HTTP request that may write one unit of work, from its arrival until its response has closed and its
 * handler has ended. A global interceptor would miss middleware and guards, and would slow the requests that only read.
 */
export function enterRequestUnits(adapter: AbstractHttpAdapter, units: UnitsOfWork, patches: Patches): void {
  const arrive: Arrival = (request, response, proceed) => {
    const unit = units.forRequest();
    byRequest.set(request, { unit, units });
    units.enter(unit, (leave) => {
      // The responses of serverless adapters finish, and never close.
      const end = (): void => {
        unit.request!.isOpen = false;
        leave();
      };
      response.once('finish', end).once('close', end);
      proceed();
    });
  };
  patches.apply(() => (adapter.getType() === 'fastify' ? onFastify : onExpress)(adapter.getInstance(), arrive));
  const patchNest = <T extends object>(type: Type<T>, name: keyof T & string, by: Interceptor): void =>
    patches.share(type, name, () => hook(type.name, type.prototype, name, by));
  patchNest(RouterProxy, 'createProxy', reenter);
  patchNest(RouterExecutionContext, 'create', classifyRoute);
  patchNest(InterceptorsConsumer, 'intercept', outlastInterceptors);
}

/** Has GraphQL go by the type of its operation, not by the HTTP method. A mutation may also come over a WebSocket. */
export function enterOperationUnits(creator: ExternalContextCreator, units: UnitsOfWork, patches: Patches): void {
  const wrapResolver: Interceptor = (create, args) => {
    const resolve: (...args: unknown[]) => unknown = create();
    if (!args.includes('graphql')) return resolve;
    return (...given: unknown[]) => {
      const type = (given.at(-1) as ResolveInfo | undefined)?.operation?.operation;
      if (type) units.classifyRequest(type === 'mutation');
      return type === 'mutation' ? units.write(() => resolve(...given)) : resolve(...given);
    };
  };
  patches.apply(() => hook('ExternalContextCreator', creator, 'create', wrapResolver));
}

/** Every request passes `handle` before any middleware, also on a server that the app made itself. */
function onExpress(app: object, arrive: Arrival): Undo {
  return hook('the Express app', app, 'handle', (handle, [request, response]) =>
    isUnsafe(request) ? arrive(request, response, () => handle()) : handle(),
  );
}

/** Middleware runs in a hook that is there already, and Fastify has no public way to add one ahead of it. */
function onFastify(app: object, arrive: Arrival): Undo {
  const key = symbolNamed(app, 'fastify.hooks');
  const hooks: FastifyHook[] | undefined = key && Reflect.get(app, key)?.onRequest;
  if (!Array.isArray(hooks)) throw notFound("Fastify's list of onRequest hooks");
  const first: FastifyHook = ({ raw }, reply, done) => (isUnsafe(raw) ? arrive(raw, reply.raw, done) : done());
  hooks.unshift(first);
  return () => void hooks.splice(hooks.indexOf(first), 1);
}

/** Each middleware and route enters the unit again, since one before it may have lost the async context. */
const reenter: Interceptor = (createProxy): Handler => {
  const handle: Handler = createProxy();
  return (request, response, next) => {
    const own = unitOf(request);
    return own ? own.units.run(own.unit, () => handle(request, response, next)) : handle(request, response, next);
  };
};

/** A cached route is a read whatever its HTTP method, and any other route is what its method says. */
const classifyRoute: Interceptor = (create, [instance, , name, , verb]): Handler => {
  const handle: Handler = create();
  if (verb === RequestMethod.GET) return handle;
  const mayWrite = !decorationsOn(Object.getPrototypeOf(instance), name).some((each) => each.decorator === 'Cacheable');
  return (request, response, next) => {
    unitOf(request)?.units.classifyRequest(mayWrite);
    return handle(request, response, next);
  };
};

/** Interceptors end when the client has gone or a timeout has answered, while the handler goes on. */
const outlastInterceptors: Interceptor = (proceed, args) => {
  const [interceptors, handlerArgs, , , handler, type] = args;
  const own = type === 'http' && interceptors?.length > 0 ? unitOf(handlerArgs[0]) : undefined;
  return own ? proceed(args.with(4, () => own.units.run(own.unit, handler))) : proceed();
};

function unitOf(request: Request | undefined): RequestUnit | undefined {
  return request && isUnsafe(request) ? byRequest.get(request.raw ?? request) : undefined;
}

function hook(owner: string, target: object, name: string, interceptor: Interceptor): Undo {
  if (typeof Reflect.get(target, name) !== 'function') throw notFound(`the method "${name}" of ${owner}`);
  return intercept(target, name, interceptor);
}

function notFound(what: string): Error {
  return misuse(
    'CacheGuardModule',
    `${what} was not found, so requests that write cannot be told from reads. Use a supported version of Nest, on Express or Fastify`,
  );
}
