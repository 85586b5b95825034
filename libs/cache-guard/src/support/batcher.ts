/** Gathers the requests of one turn of the event loop and runs them together. */
export class Batcher<Request, Reply> {
  private open: { requests: Request[]; replies: Promise<readonly Reply[]> } | undefined;

  /** `run` answers with one reply for each request, in their order. */
  constructor(private readonly run: (requests: Request[]) => Promise<readonly Reply[]>) {}

  add(request: Request): Promise<Reply> {
    const { requests, replies } = (this.open ??= this.begin());
    const index = requests.push(request) - 1;
    return replies.then((all) => all[index] as Reply);
  }

  private begin(): { requests: Request[]; replies: Promise<readonly Reply[]> } {
    const requests: Request[] = [];
    const replies = new Promise<readonly Reply[]>((resolve) => {
      setImmediate(() => {
        this.open = undefined;
        resolve(this.run(requests));
      });
    });
    return { requests, replies };
  }
}
