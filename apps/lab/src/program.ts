/** Registers something to stop when the program ends. The last registered is stopped first. */
export type OnExit = (stop: () => Promise<unknown>) => void;

/** Runs a command, and stops what it started when it ends, fails or is interrupted. */
export function runProgram(main: (onExit: OnExit) => Promise<number | 'keep running'>): void {
  const stops: (() => Promise<unknown>)[] = [];
  let exiting = false;

  const exit = async (code: number): Promise<void> => {
    // npm passes Ctrl-C on, so the signal comes twice.
    if (exiting) return;
    exiting = true;
    for (let stop = stops.pop(); stop; stop = stops.pop()) await stop().catch(report);
    process.exit(code);
  };

  process.on('SIGINT', () => void exit(130));
  process.on('SIGTERM', () => void exit(143));
  main((stop) => stops.push(stop)).then(
    (outcome) => (outcome === 'keep running' ? undefined : exit(outcome)),
    (error: unknown) => {
      if (!exiting) report(error);
      return exit(1);
    },
  );
}

function report(error: unknown): void {
  console.error(error instanceof Error ? error.message : error);
}
