import { HttpStatus, StreamableFile } from '@nestjs/common';
import { isObservable, lastValueFrom } from 'rxjs';
import type { RequestSource, LoadContext, Loader } from '../../core/model/request.js';
import type { Explanation } from '../../core/telemetry/explanation.js';
import { unwatched, watchFields, type Undo } from '../../support/watch.js';
import type { Call } from '../decorators/decoration.js';
import { untilAborted } from '../decorators/observables.js';
import { onHeaderSet, onStatusSet } from '../internals/platforms.js';
import { membersOf } from './cache-control.js';
import type { HttpRequest, HttpResponse } from './messages.js';
import { ResponseBaseline, type ResponseMeta } from './response-meta.js';
import type { Scope } from './scope.js';
import type { StorageRules } from './storage-rules.js';

/** Whether a route's handler has access to the request and the response. */
export interface HandlerAccess {
  readonly request: boolean;
  readonly response: boolean;
}

/** What a recorder needs from its route. */
export interface RecordedRoute {
  readonly access: HandlerAccess;
  readonly rules: StorageRules;
  readonly scope: Scope;
  /** How often Nest itself reads the query inside a load. */
  readonly queryReads: number;
  isSent(response: HttpResponse): boolean;
  /** Whether the response's status or headers keep it out of the cache. `meta` is what the handler set. */
  optsOut(response: HttpResponse, meta?: ResponseMeta): boolean;
  textOf(request: HttpRequest, input: string): string | undefined;
  /** Whether a result may be stored along with the status and headers that its handler set. */
  mayStoreMeta(): boolean;
}

/** On a miss, records the status and headers that the handler sets, and decides whether its result is cacheable. */
export class ResponseRecorder implements RequestSource {
  /** The result is a stream, or has opted out: the cache adds nothing to the response. */
  bypassed = false;
  meta: ResponseMeta | undefined;
  /** How the read went, under the `explain` option. */
  explanation: Explanation | undefined;
  private readonly mayLackBody: boolean;
  private hasSetStatus = false;

  constructor(
    private request: HttpRequest | undefined,
    private response: HttpResponse | undefined,
    private readonly route: RecordedRoute,
  ) {
    // A handler that sees the request may leave out the body for HEAD.
    this.mayLackBody = route.access.request && request?.method === 'HEAD';
  }

  /** Releases the response once the request has its result. A load may still be running, or start later. */
  end(): void {
    this.request = undefined;
    this.response = undefined;
  }

  textOf(input: string): string | undefined {
    return this.request && this.route.textOf(this.request, input);
  }

  note(explanation: Explanation): void {
    this.explanation = explanation;
  }

  accepts(notes: unknown): boolean {
    return this.route.rules.accepts(notes as ResponseMeta, this.response);
  }

  mayLoadLater(notes: unknown): boolean {
    const meta = notes as ResponseMeta | undefined;
    return meta?.status === undefined && !meta?.headers.length;
  }

  /** The handler as a loader. The cache may keep it for refreshes, so only a private one holds on to the request. */
  loaderOf(run: Call): Loader {
    const { scope, queryReads } = this.route;
    const watched = scope.private && this.request;
    return (context, args) => {
      const load = (): unknown => this.load(context, () => run(args as unknown[]));
      return scope.load(watched ?? this.request, context, load, queryReads);
    };
  }

  private async load(context: LoadContext, run: () => unknown): Promise<unknown> {
    const baseline = this.response && !context.background ? new ResponseBaseline(this.response) : undefined;
    const undos = baseline ? [...this.watchVaried(context), ...this.watchStatus()] : [];
    let returned: { result: unknown } | undefined;
    try {
      const { result } = (returned = { result: await lastResult(run(), context) });
      this.bypassed = isStream(result);
      return result;
    } finally {
      for (const undo of undos) undo();
      const isShared =
        this.record(context, baseline) && this.route.rules.storesStatus(this.response, returned, this.hasSetStatus);
      if (!isShared) context.keepPrivate();
    }
  }

  /** A header that CORS or compression has named in `Vary` counts once the handler reads it, or names it too. */
  private watchVaried({ recorder }: LoadContext): Undo[] {
    const { request, response, route } = this;
    // A private scope sees to every header by itself.
    const names = route.scope.private || !request ? [] : route.rules.variedByMiddleware(response!);
    if (names.length === 0) return [];
    const count = (name: unknown): void => {
      const input = `header:${String(name)}`;
      if (names.includes(name as string)) recorder.add(input, () => unwatched(() => route.textOf(request!, input)));
    };
    const undoReads = watchFields(request!.headers, { read: count, readAll: () => names.forEach(count) });
    const undoWrites = onHeaderSet(response!, (_, name, value) => name === 'vary' && membersOf(value).forEach(count));
    return [undoReads, undoWrites];
  }

  /** A handler that chooses 201 for a POST changes nothing, since Nest has set that already. */
  private watchStatus(): Undo[] {
    const response = this.response!;
    return response.statusCode === HttpStatus.CREATED ? [onStatusSet(response, () => (this.hasSetStatus = true))] : [];
  }

  /** Stores the response's status and headers with the entry; false if the result must not be shared. */
  private record(context: LoadContext, baseline: ResponseBaseline | undefined): boolean {
    const { response } = this;
    const { access, rules } = this.route;
    const isComplete = !this.bypassed && !this.mayLackBody;
    if (!baseline || !response || this.route.isSent(response))
      return isComplete && (context.background || !access.response);

    const meta = (this.meta = baseline.changes());
    this.bypassed ||= this.route.optsOut(response, meta);
    if (!isComplete || this.bypassed || baseline.hasSetCookie()) return false;
    if (meta && !this.route.mayStoreMeta()) return false;
    if (meta) context.annotate(meta);
    for (const input of rules.variedBy(meta)) context.recorder.add(input, () => this.textOf(input));
    return true;
  }
}

/** What Nest would send for a handler's result: of an Observable, the last value. */
export async function lastResult(returned: unknown, context: LoadContext): Promise<unknown> {
  const result = await returned;
  return isObservable(result) ? lastValueFrom(untilAborted(result, context.signal)) : result;
}

/** Whether a result can be read only once. */
export function isStream(result: unknown): boolean {
  if (typeof result !== 'object' || result === null) return false;
  return result instanceof StreamableFile || Symbol.asyncIterator in result || result instanceof Response;
}
