/** Which part of a tick a batch runs in. Writes go first, so that a read sees the writes made before it. */
export type Phase = 'writes' | 'reads';

/** Runs the batches of one turn of the event loop back to back, so that they can share one write to a socket. */
export class Tick {
  private due: Record<Phase, (() => void)[]> | undefined;

  schedule(phase: Phase, flush: () => void): void {
    if (!this.due) {
      this.due = { writes: [], reads: [] };
      setImmediate(this.run);
    }
    this.due[phase].push(flush);
  }

  private readonly run = (): void => {
    const { writes, reads } = this.due!;
    this.due = undefined;
    for (const flush of writes) flush();
    for (const flush of reads) flush();
  };
}

/** Gathers the requests of one tick and runs them together. */
export class Batcher<Request, Reply> {
  private open: { requests: Request[]; replies: Promise<readonly Reply[]> } | undefined;

  /** `run` answers with one reply for each request, in their order. */
  constructor(
    private readonly tick: Pick<Tick, 'schedule'>,
    private readonly phase: Phase,
    private readonly run: (requests: Request[]) => Promise<readonly Reply[]>,
  ) {}

  add(request: Request): Promise<Reply> {
    const { requests, replies } = (this.open ??= this.begin());
    const index = requests.push(request) - 1;
    return replies.then((all) => all[index] as Reply);
  }

  addAll(some: readonly Request[]): Promise<Reply[]> {
    const { requests, replies } = (this.open ??= this.begin());
    const from = requests.length;
    for (const request of some) requests.push(request);
    const to = requests.length;
    return replies.then((all) => all.slice(from, to));
  }

  private begin(): { requests: Request[]; replies: Promise<readonly Reply[]> } {
    const requests: Request[] = [];
    const replies = new Promise<readonly Reply[]>((resolve) => {
      this.tick.schedule(this.phase, () => {
        this.open = undefined;
        resolve(this.run(requests));
      });
    });
    return { requests, replies };
  }
}
